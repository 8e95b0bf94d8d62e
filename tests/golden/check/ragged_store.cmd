1 check tests/golden/check/ragged_store.ttir --arg rows=3 --arg cols=6 --grid 2 --size dst=24 --target tma --target xe2d --format ir
