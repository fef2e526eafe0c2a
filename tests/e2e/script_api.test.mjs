// What scripts can call. The checks are in Lua, and a failed one shows its line.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { repository } from './support/programs.mjs';
import { attach, propsOf, runLua, script, startScripted } from './support/scripts.mjs';

test('scripts build and search the tree', (t) =>
  runLua(t, `
    local arm = node:add{name = "arm", groups = {}, children = {{name = "hand", type = "mesh", children = {}}}}
    local hand = arm:getChild("hand")
    assert(hand == scene.get("/probe/arm/hand") and hand == scene.get(hand.id) and hand:getParent() == arm)
    assert(hand:getPath() == "/probe/arm/hand" and hand:getType() == "mesh" and node:getParent() == scene.root)
    assert(scene.get("/none") == nil and scene.get(-1) == nil and arm:getChild("foot") == nil)
    local copy = arm:duplicate{name = "leg"}
    assert(#scene.find{name = "hand"} == 2 and copy:findFirst{type = "mesh"} ~= hand and #node:find() == 4)
    copy:reparent{index = 0}
    assert(node:getChildren()[1] == copy and scene.drawOrder()[3] == copy)
    arm:setPosition(1, 0)
    hand:reparent(copy, "world")
    near(hand:getPosition(), {1, 0, 0})
    copy:detach()
    assert(not hand:isInScene() and not hand:isProcessed() and scene.findFirst{detached = true} == copy)
    scene.setCamera(arm)
    assert(scene.getCamera() == arm)
    fails('unknown field "postion"; did you mean "position"?', node.add, node, {postion = {1, 2}})
    fails('did you mean "group"?', scene.find, {groups = "a"})
    fails("children[1]", scene.add, {children = {{}, {layer = -1}}})
    fails("node expected", node.remove)
    assert(#scene.root:getChildren() == 1)`));

test('a handle to a removed node raises an error', async (t) => {
  const keeper = script(`
    function M.onReady(node) node.state.child = node:add{behaviors = {keeper = json.null}} end
    function M.onPhysicsProcess(node)
      local child = node.state.child
      assert(not child:exists() and child.id == 3 and tostring(child) == "node 3")
      for _, name in ipairs{"getPosition", "getParent", "getChildren", "getName", "remove", "add", "get", "find", "getBounds"} do
        local ok, message = pcall(child[name], child)
        assert(not ok and message:find("node 3 was removed"), name)
      end
      child:rotateY(1)
    end`);
  const { client } = await startScripted(t, { keeper });
  const node = await attach(client, 'keeper');
  await client.call('remove', { node: 3 });
  await client.call('step');
  assert.equal((await client.get(node)).errors.keeper.message, 'keeper.lua:10: node 3 was removed');
});

test('fields and props go through JSON unharmed', async (t) => {
  const { client, node, props } = await runLua(t, `
    node:set{owner = 5, audience = {}, bounds = {-1, -1, -1, 1, 2, 1}, props = {gone = 1, kept = 2}}
    node:set{props = {gone = json.null}}
    node:setProp("all", {at = vec3(1, 2.5), who = node, none = json.list(), empty = {}, byId = {[7] = "é"}, list = {1, json.null}})
    node:setProp("again", node:getProp("all"))
    assert(math.type(node:getProps().kept) == "integer" and node:get{"owner"}.owner == 5 and node:get().name == "probe")
    assert(select(2, node:getWorldBounds()) == vec3(1, 2, 1) and scene.root:getBounds() == nil)
    node:joinGroup("a") node:joinGroup("b") node:leaveGroup("a") node:setName("new") node:setVisible(false)
    assert(node:inGroup("b") and not node:inGroup("a") and node:getName() == "new" and not node:isVisible())
    node:attachBehavior("spin", {speed = 2})
    assert(node:hasBehavior("spin") and node:getParameters("spin").speed == 2 and not node:getState("spin"))
    node:detachBehavior("spin")
    local loop = {} loop.self = loop
    for text, value in pairs{["holds itself"] = loop, ["not finite"] = 0 / 0, ["UTF-8"] = "\\xff", ["a function"] = print, ["no key"] = {[true] = 1}} do
      fails(text, node.setProp, node, "bad", value)
    end
    fails("NUL", node.setName, node, "a\\0b")
    fails("node.state", function() node.speed = 1 end)
    assert(json.encode(json.decode('{"b":[],"a":{}}')) == '{"a":{},"b":[]}')`);
  const all = { at: [1, 2.5, 0], who: node, none: [], empty: {}, byId: { 7: 'é' }, list: [1, null] };
  assert.deepEqual(props, { all, again: all, kept: 2, done: true });
  const { audience, behaviors } = await client.get(node);
  assert.deepEqual([audience, behaviors], [[], { probe: {} }]);
});

test('transforms take vectors in every form', (t) =>
  runLua(t, `
    local quarter = math.pi / 2
    node:setPosition(1, 2, 3) node:translate{1, 0} node:translate(vec3(0, 1, 0)) node:translate{x = 0, y = 0, z = 1}
    node:translate{by = {-2, -3, -4}}
    assert(node:getPosition() == vec3())
    node:rotateY(quarter) node:setScale(2) node:translate(0, 0, -1, "local")
    near(node:getPosition(), {-1, 0, 0}) near(node:getForward(), {-1, 0, 0})
    near(node:toWorld(0, 0, -1), {-3, 0, 0}) near(node:toLocal{-3, 0, 0}, {0, 0, -1})
    local child = node:add{position = vec3(1, 0, 0)}
    near(child:getWorldPosition(), {-1, 0, -2})
    child:setWorldPosition(5, 5, 5) child:setWorldRotation(quat())
    near(child:getEuler(), {0, -quarter, 0})
    assert(math.abs(child:getWorldMatrix()[13] - 5) < 1e-6)
    child:lookAt(node)
    near(child:getForward(), (node:getPosition() - vec3(5, 5, 5)):normalized())
    node:setTransform{euler = {0, 0, 0}, scale = 1}
    node:rotate("x", 0.25) node:rotate(1, 0, 0, 0.25, "world") node:rotate{axis = "x", angle = 0.25}
    node:rotateBy(quat.fromAxisAngle("x", 0.25))
    near(node:getEuler(), {1, 0, 0})
    child:setMatrix(node:getMatrix())
    assert(child:getRotation():angleTo(node:getRotation()) < 1e-6)
    node:setScale(2, 3)
    assert(node:getScale() == vec3(2, 3, 1))
    fails("not be finite", node.setPosition, node, 0 / 0, 0, 0)
    fails("vec3 expected", node.setPosition, node, {1, 2, 3, 4})
    fails("invalid option", node.rotateY, node, 1, "sideways")`));

test('vectors, rotations and random sources compute', (t) =>
  runLua(t, `
    local v, x, y, z = vec3(3, 4), vec3(1, 0, 0), vec3(0, 1, 0), vec3(0, 0, 1)
    assert(v:length() == 5 and v:lengthSquared() == 25 and v:distance(y * 4) == 3 and v:dot(x) == 3)
    assert(x:cross(y) == z and -v + 2 * v - v / 2 == vec3(1.5, 2) and v * v == vec3(9, 16))
    assert(vec3():normalized() == vec3() and v:limited(9) == v and v:lerp(x, 0.5) == vec3(2, 2))
    near(v:limited(1), {0.6, 0.8}) near(vec3():moveToward(v, 2.5), {1.5, 2})
    assert(x:moveToward(y, 9) == y and v:reflect(y) == vec3(3, -4) and x:angleTo(y) == math.pi / 2)
    local copy = v:clone() copy.z = 1
    assert(tostring(copy) == "vec3(3.0, 4.0, 1.0)" and select(3, v:unpack()) == 0 and v.w == nil)
    local turn = quat.fromAxisAngle(y, math.pi / 2)
    near(turn * x, -z) near(turn * turn * x, -x) near(turn:inverse() * x, z)
    near(quat():slerp(turn, 0.5):toEuler(), {0, math.pi / 4, 0}) near(quat.fromEuler(0.1, 0.2, 0.3):toEuler(), {0.1, 0.2, 0.3})
    for _, way in ipairs{x, -x, y, -y, z, v:normalized()} do
      near(quat.between(x, way) * x, way) near(quat.lookingAlong(way) * -z, way)
    end
    fails("zero", quat.fromAxisAngle, vec3(), 1)
    -- The first output of SplitMix64 for the seed 0.
    assert(rng(0):integer(math.mininteger, math.maxinteger) == 0xE220A8397B1DCDAF + math.mininteger)
    local dice, seen = rng(1), {}
    for _ = 1, 200 do
      seen[dice:integer(1, 6)] = true
      assert(dice:number(2, 3) // 1 == 2 and dice:number() < 1 and math.abs(dice:direction():length() - 1) < 1e-9)
    end
    assert(#seen == 6 and not seen[0] and dice:pick{7} == 7 and dice:pick{} == nil)
    local deck = dice:shuffle{1, 2, 3, 4, 5, 6, 7, 8}
    assert(table.concat(deck) ~= "12345678")
    table.sort(deck)
    assert(table.concat(deck) == "12345678")`));

test('scripts call each other and share modules', (t) =>
  runLua(t, `
    local foe = scene.add{behaviors = {health = {full = 10}}}
    assert(foe:call("hurt", 3) == 7 and foe:call("hurt", 4) == 3 and foe:call("absent") == nil)
    assert(foe:getState("health").left == 3 and foe.state == nil and require("lib.score").hits == 2)
    node.state = {mine = true}
    fails("arithmetic", foe.call, foe, "hurt")
    assert(node.state.mine and math.floor and leaked == nil)`,
  {
    health: script(`leaked, math.floor = true, nil
      local score = require("lib.score")
      function M.hurt(node, by)
        node.state.left = (node.state.left or node.parameters.full) - by
        score.hits = score.hits + 1
        return node.state.left
      end`),
    'lib/score.lua': 'return {hits = 0}',
  }));

test('a batch that fails is taken back, with its handles', (t) =>
  runLua(t, `
    local lost
    fails("stop", scene.batch, function()
      lost = node:add{}
      node:setName("changed")
      error("stop")
    end)
    local kept = scene.batch(function() return node:add{} end)
    assert(node:getName() == "probe" and #node:getChildren() == 1 and kept:exists() and not lost:exists())`));

test('scripts drive bodies, cast rays and hear of contacts', async (t) => {
  const ball = script(`
    function M.onReady(node)
      scene.setGravity(0, -10, 0)
      node:setVelocity(0, -1, 0)
      node:applyImpulse(0, -2, 0)
      local ray = {from = {0, 9, 0}, to = {0, -9, 0}}
      local first = scene.raycast(ray)
      ray.exclude = {node}
      local second = scene.raycast(ray)
      ray.mask = {5}
      node:set{props = {velocity = node:getVelocity(), hits = {first.node, second.node}, missed = not scene.raycast(ray)}}
    end
    function M.onContactEnter(node, other, contact)
      node:set{props = {met = other:getName(), up = contact.normal.y > 0.99, kind = node:getBody().kind}}
    end`);
  const { client } = await startScripted(t, { ball });
  const ground = { kind: 'static', shape: { box: [9, 1, 9] } };
  const floor = await client.add({ name: 'floor', behaviors: { body: ground } });
  const body = { kind: 'dynamic', shape: { sphere: 0.5 }, mass: 2 };
  const node = await client.add({ position: [0, 3, 0], behaviors: { body, ball: {} } });
  await client.call('step', { ticks: 60 });
  assert.deepEqual(await propsOf(client, node), {
    ...{ velocity: [0, -2, 0], hits: [node, floor], missed: true },
    ...{ met: 'floor', up: true, kind: 'dynamic' },
  });
});

test('lua/scened.lua declares the functions that there are', async (t) => {
  const text = fs.readFileSync(path.join(repository, 'lua/scened.lua'), 'utf8');
  const declared = [...text.matchAll(/^function (\w+)[.:](\w+)/gm)].map(([, a, b]) => `${a}.${b}`);
  const { props } = await runLua(t, `
    local samples = {Node = node, Rng = rng(1), quat = quat()}
    for owner, name in ("${declared.join(' ')}"):gmatch("(%w+)%.(%w+)") do
      assert(samples[owner] and samples[owner][name] or _G[owner][name], name)
    end
    local real = {}
    for _, owner in ipairs{"scene", "vec3", "quat", "json", "log"} do
      for name, value in pairs(_G[owner]) do
        if type(value) == "function" then real[#real + 1] = owner .. "." .. name end
      end
    end
    node:setProp("real", real)`);
  assert.deepEqual(props.real.filter((name) => !declared.includes(name)), []);
});
