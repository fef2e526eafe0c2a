-- A character that walks and jumps as its owner asks.
local player = { parameters = { speed = 6, jumpSpeed = 5.5 } }

---@param node Node
function player.onReady(node)
  node:attachBehavior("body", {
    kind = "character", layers = { 1 },
    shape = { capsule = { radius = 0.4, height = 1.6 } }, offset = { 0, 0.8, 0 },
  })
  local color = node:getProp("color")
  node:add { type = "mesh", position = { 0, 0.5, 0 }, scale = { 0.8, 1, 0.8 },
    props = { shape = "cylinder", color = color } }
  node:add { type = "mesh", position = { 0, 1.25, 0 }, scale = 0.7,
    props = { shape = "sphere", color = color } }
  node:add { type = "mesh", position = { 0, 1.3, -0.25 }, scale = { 0.45, 0.15, 0.25 },
    props = { color = "#10141c" } }
end

---A client can send anything, so take only a number, and no more of it than a key could give.
---@param value any
---@return number
local function axis(value)
  return type(value) == "number" and math.max(-1, math.min(1, value)) or 0
end

---@param node Node
---@param event table
function player.onInput(node, event)
  if event.type == "move" then
    local way = vec3(axis(event.x), 0, axis(event.z)):limited(1)
    node:walk(way * node.parameters.speed)
    if way:length() > 0 then node:setRotationY(math.atan(-way.x, -way.z)) end
  elseif event.type == "jump" then
    node:jump(node.parameters.jumpSpeed)
  end
end

---From a crate, a player can jump the wall.
---@param node Node
function player.onPhysicsProcess(node)
  if node:getPosition().y < -10 then
    node:setTransform { position = { 0, 4, 0 }, teleport = true }
    node:setVelocity(0, 0, 0)
  end
end

return player
