std = "lua54"
max_line_length = 120
include_files = { "lua/**/*.lua", "scenarios/*.lua", "benches/*.lua", "tests/go/**/*.lua" }
read_globals = { "args", "options", "define", "apply", "find", "needs", "nodegroup", "every", "null",
  "scale", "phase", "parallel", "sleep", "expect", "setup", "data", "record", "now", "stage",
  "read", "watchers", "scrape" }

-- Definitions for editors: they declare the API and have no bodies.
files["lua/definitions"] = { globals = read_globals, unused = false, ignore = { "241" } }
