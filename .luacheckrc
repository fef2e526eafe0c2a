-- Scripts are checked against what the sandbox gives them.
std = "lua54"
max_line_length = 100
read_globals = { "scene", "vec3", "quat", "rng", "json", "log" }
not_globals = { "io", "os", "debug", "package", "load", "loadfile", "dofile", "collectgarbage", "warn" }

files["lua/scened.lua"] = {
  globals = read_globals,
  unused = false,
  unused_args = false,
  max_comment_line_length = false,
}
