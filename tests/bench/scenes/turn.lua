-- The script of S1. tests/bench/peers/godot/turn.gd is the same in GDScript.
local Turn = {}

---@param node Node
---@param delta number
function Turn.onPhysicsProcess(node, delta)
  node:rotateY(delta)
end

return Turn
