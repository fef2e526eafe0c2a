# Godot's side of S1. It speaks as support/side.h does, and blocks on its input between rounds.
extends SceneTree

const NODES = 10000

var requests = File.new()
var ticks_left = -1


func _initialize():
	var script = load("res://turn.gd")
	for _i in NODES:
		root.add_child(script.new())
	requests.open("/dev/stdin", File.READ)


func _iteration(_delta):
	if ticks_left <= 0:
		print("{}")
		serve()
	ticks_left -= 1


func serve():
	var words = requests.get_line().split(" ")
	while words[0] == "result":
		var basis = root.get_child(NODES - 1).transform.basis
		print(JSON.print([basis.x.x, basis.x.z]))
		words = requests.get_line().split(" ")
	if words[0] == "run":
		ticks_left = int(words[2])
	else:
		quit()
