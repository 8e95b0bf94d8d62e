"""The descriptor model, and the launches that bind its symbols."""
