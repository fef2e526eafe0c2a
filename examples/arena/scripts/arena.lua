-- Builds the arena, keeps it stocked with pickups, and gives each player a character.
local arena = { parameters = { size = 28, crates = 24, pickups = 8 } }

local COLORS = { "#f03030", "#30d040", "#4080ff", "#f060e0", "#30d8e0", "#ffffff" }
local SPECTATORS = { [""] = true, viewer = true, ["scenectl watch"] = true }

---Adds a box that is both drawn and solid. Both start as a unit cube, which the scale stretches.
---@param parent Node
---@param position number[]
---@param size number[]
---@param color string
---@param body? table Parameters of the body, if it is not static.
---@return Node
local function addBox(parent, position, size, color, body)
  body = body or { kind = "static" }
  body.shape = { box = { 1, 1, 1 } }
  return parent:add {
    type = "mesh", position = position, scale = size,
    props = { color = color },
    behaviors = { body = body },
  }
end

---A random place, just above whatever is there.
---@param node Node The arena.
---@param height number
---@return number[]
local function findSpot(node, height)
  local reach = node.parameters.size / 2 - 1
  local x, z = reach * (2 * math.random() - 1), reach * (2 * math.random() - 1)
  local hit = scene.raycast { from = { x, 20, z }, to = { x, -1, z } }
  return { x, (hit and hit.point.y or 0) + height, z }
end

---@param node Node
function arena.onReady(node)
  local size = node.parameters.size
  addBox(node, { 0, -0.5, 0 }, { size, 1, size }, "#232832")
  for side = -1, 1, 2 do
    addBox(node, { side * (size + 1) / 2, 0.5, 0 }, { 1, 3, size }, "#596170")
    addBox(node, { 0, 0.5, side * (size + 1) / 2 }, { size + 2, 3, 1 }, "#596170")
  end
  for step, color in ipairs { "#4a566e", "#5f6f8f", "#7a8cb0" } do
    addBox(node, { 0, 0.3 * step - 0.15, 0 }, { 8 - 1.6 * step, 0.3, 8 - 1.6 * step }, color)
  end
  for _ = 1, node.parameters.crates do
    addBox(node, findSpot(node, 1.5), { 1, 1, 1 }, "#b89b72", { mass = 10 }):joinGroup("crates")
  end

  node:add { name = "players" }
  node:add { name = "pickups" }
  arena.restock(node)
  scene.every(2, "restock")
end

---@param node Node
function arena.restock(node)
  local pickups = node:getChild("pickups")
  for _ = #pickups:getChildren() + 1, node.parameters.pickups do
    pickups:add { position = findSpot(node, 0.8), behaviors = { pickup = {} } }:joinGroup("pickups")
  end
end

---@param node Node
---@param client integer
---@param name string
function arena.onClientJoined(node, client, name)
  local players = node:getChild("players")
  if SPECTATORS[name] or players:getChild(tostring(client)) then return end
  local joined = node.state.joined or 0
  node.state.joined = joined + 1
  players:add {
    name = tostring(client), owner = client, position = findSpot(node, 0.5),
    props = { label = name, color = COLORS[joined % #COLORS + 1], score = 0 },
    behaviors = { player = {} },
  }
end

---@param node Node
---@param client integer
function arena.onClientLeft(node, client)
  local player = node:getChild("players"):getChild(tostring(client))
  if player then player:remove() end
end

---With --data, those who were playing when the server stopped are still in the scene.
---@param node Node
function arena.onEnterScene(node)
  local players = node:getChild("players")
  for _, player in ipairs(players and players:getChildren() or {}) do
    player:remove()
  end
end

return arena
