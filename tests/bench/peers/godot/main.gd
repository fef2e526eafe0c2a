# Godot's side of S1. Each byte from the runner is a count of ticks to run, or 0 to ask for the
# result. Between rounds it blocks on that socket.
extends SceneTree

const NODES = 10000

var runner = StreamPeerTCP.new()
var ticks_left = 0


func _initialize():
	var script = load("res://turn.gd")
	for _i in NODES:
		root.add_child(script.new())
	runner.connect_to_host("127.0.0.1", int(OS.get_environment("S1_PORT")))


func _iteration(_delta):
	if ticks_left == 0:
		print("ready")
	while ticks_left == 0:
		ticks_left = runner.get_u8()
		if ticks_left == 0:
			var basis = root.get_child(NODES - 1).transform.basis
			print(JSON.print([basis.x.x, basis.x.z]))
	ticks_left -= 1
