extends Spatial


func _physics_process(delta):
	rotate_y(delta)
