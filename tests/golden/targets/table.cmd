0 targets
