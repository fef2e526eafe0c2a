// Every change to a script's state reaches the disk, whatever its size and whoever makes it.
import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';

import { startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { attach, propsOf, logged, script, scriptFolder, write } from './support/scripts.mjs';
import { newFolder, sqlite, startOnFaultyDisk, startStored } from './support/storage.mjs';

/** Sends a node an event, and gives its props once all that followed is on disk. */
async function send(client, node, type, fields = {}) {
  await client.call('input', { node, event: { type, ...fields } });
  await client.call('step');
  await client.call('set', { node: 1, props: { saved: true } });
  return propsOf(client, node);
}

/** Gives a function that ends the daemon, if there is one, and starts it again. */
function restarter(t, files) {
  const [data, folder] = [newFolder(), scriptFolder(files)];
  let started;
  async function restart(end, flags = ['--scripts', folder]) {
    await started?.daemon[end]();
    started = await startStored(t, data, flags);
    return started.client;
  }
  const count = (what) => Number(sqlite(path.join(data, 'scened.db'), `SELECT ${what} FROM heap`));
  return { restart, count, data, folder, daemon: () => started.daemon };
}

const SHOP = {
  shop: script(`
    function M.onReady(node) node.state.sales = 0 end
    function M.onInput(node) node:setProp("sales", node.state.sales) end`),
  customer: script(`
    local kept
    function M.onInput(node, event)
      kept = kept or scene.get("/shop"):getState("shop")
      node.state.till = node.state.till or kept
      local till = event.type == "local" and kept or node.state.till
      till.sales = till.sales + 1
      node:setProp("bought", till.sales)
    end`),
};

for (const end of ['stop', 'crash']) {
  test(`changes through a table that was kept outlast a ${end}`, async (t) => {
    const { restart } = restarter(t, SHOP);
    let client = await restart();
    await attach(client, 'shop', { name: 'shop' });
    await attach(client, 'customer', { name: 'customer' });
    for (let i = 0; i < 10; i++) await send(client, '/customer', 'local');
    client = await restart(end);
    assert.equal((await send(client, '/shop', 'tell')).sales, 10);
    // The two nodes still share one table.
    await send(client, '/customer', 'shared');
    client = await restart(end);
    assert.equal((await send(client, '/shop', 'tell')).sales, 11);
  });
}

test('a new state that a node got just before it was removed comes back with undo', async (t) => {
  const { restart } = restarter(t, {
    marker: script(`
      function M.onInput(node) node.state = { mark = 7 } end
      function M.onEnterScene(node) node:setProp("mark", node.state.mark) end`),
  });
  let client = await restart();
  await client.call('hello', { history: true });
  const node = await attach(client, 'marker');
  await client.call('input', { node, event: { type: 'mark' } });
  await Promise.all(['step', 'detach', 'remove'].map((cmd) => client.call(cmd, cmd === 'step' ? {} : { node })));
  await client.call('backup'); // It saves all that is waiting.
  await client.call('undo');
  client = await restart('crash');
  await client.call('reparent', { node, parent: 1 });
  assert.deepEqual(await propsOf(client, node), { mark: 7 });
});

test('a timer that an error has left overdue fires after a restart', async (t) => {
  const { restart } = restarter(t, {
    alarm: script(`
      function M.onReady(node) scene.after(0.001, "fail") scene.after(0.002, "ring") end
      function M.fail() error("once") end
      function M.ring(node) node:setProp("rang", true) end`),
  });
  let client = await restart();
  const node = await attach(client, 'alarm');
  await client.call('step');
  client = await restart('stop');
  await client.call('step');
  assert.deepEqual(await propsOf(client, node), { rang: true });
});

const LEDGER = {
  ledger: script(`
    function M.onInput(node, event)
      local state = node.state
      state.rows, state.byName = state.rows or {}, state.byName or {}
      for _ = 1, event.add or 0 do
        local row = { number = #state.rows + 1, note = ("x"):rep(event.width or 200) .. #state.rows }
        state.rows[row.number], state.byName["row" .. row.number] = row, row
      end
      if event.type == "touch" then state.rows[7].number = -state.rows[7].number end
      if event.type == "clear" then node.state = {} end
      if event.type == "litter" then for _ = 1, 100 do local _ = ("y"):rep(1000):rep(1000) end end
      if event.type == "sum" then
        local sum = 0
        for i, row in ipairs(state.rows) do
          assert(state.byName["row" .. i] == row)
          sum = sum + row.number
        end
        node:setProp("sum", sum)
      end
      node:setProp("rows", #state.rows)
    end`),
};

test('state grows far past --max-props, and a small change to it writes little', async (t) => {
  const { restart, data, folder } = restarter(t, LEDGER);
  let client = await restart();
  const node = await attach(client, 'ledger');
  for (let i = 0; i < 10; i++) await send(client, node, 'add', { add: 4000 });
  client = await restart('crash');
  await send(client, node, 'touch');
  const frames = Number(sqlite(path.join(data, 'scened.db'), 'PRAGMA wal_checkpoint').split('|')[1]);
  assert.ok(frames < 50, `${frames} pages were written`);
  client = await restart('crash');
  assert.deepEqual(await send(client, node, 'sum'), { rows: 40000, sum: 20000 * 40001 - 14 });

  await restart('stop', []);
  client = await restart('stop');
  assert.equal((await send(client, node, 'sum')).rows, 40000, 'a daemon without scripts keeps it');
  await restart('stop', ['--scripts', scriptFolder({})]);
  client = await restart('stop');
  assert.equal((await send(client, node, 'sum')).rows, 40000, 'so does one without that script');

  const { file } = await client.call('backup');
  const copy = newFolder();
  sqlite(path.join(data, file), `VACUUM INTO '${copy}/scened.db'`);
  const flags = ['--listen', '127.0.0.1:0', '--data', copy, '--scripts', folder];
  const refused = await run('scened', [...flags, '--max-script-memory', '1MiB']);
  assert.match(refused.stderr, /needs more memory than --max-script-memory/);
});

test('what no state can reach leaves the database', async (t) => {
  const { restart, count } = restarter(t, LEDGER);
  let client = await restart();
  const [first, second] = [await attach(client, 'ledger'), await attach(client, 'ledger')];
  for (const node of [first, second]) await send(client, node, 'add', { add: 100, width: 300 });
  const full = count('count(*)');
  await send(client, first, 'clear');
  await send(client, first, 'litter');
  await send(client, first, 'add', { add: 1 });
  assert.ok(count('count(*)') < full * 0.55, 'once Lua has collected it');
  await client.call('remove', { node: second });
  await restart('stop');
  client = await restart('stop');
  assert.ok(count('count(*)') < 10, 'or at the next start');

  await client.call('createScene', { scene: 'other' });
  await client.call('use', { scene: 'other' });
  await send(client, await attach(client, 'ledger'), 'add', { add: 100 });
  await client.call('use', { scene: 'main' });
  await client.call('dropScene', { scene: 'other' });
  assert.equal(count('count(DISTINCT scene)'), 1);
});

test('one string in many places is stored once, and tables nest to any depth', async (t) => {
  const { restart, count } = restarter(t, {
    chain: script(`
      function M.onReady(node)
        local text = ("z"):rep(100000)
        for _ = 1, 5000 do node.state.link = { next = node.state.link, text = text } end
      end
      function M.onInput(node)
        local size, link = 0, node.state.link
        while link do size, link = size + #link.text, link.next end
        node:setProp("size", size)
      end`),
  });
  const node = await attach(await restart(), 'chain');
  assert.equal((await send(await restart('stop'), node, 'tell')).size, 5e8);
  assert.ok(count('sum(length(content))') < 1e6);
});

// It changes its state in every way that a script can, mostly through tables that only a local has
// kept, and after each round puts a description of all of it in a prop.
const SHUFFLER = {
  shuffler: script(`
    local Class = { __add = function(a) return rawlen(a) end }
    Class.__index = Class
    function Class:bump() self.bumps = (self.bumps or 0) + 1 end
    local tables, objects

    local function describe(value, seen, out)
      local kind = type(value)
      if kind == "number" then out[#out + 1] = math.type(value) .. ("%q"):format(value)
      elseif kind == "string" then out[#out + 1] = #value .. value:sub(-9)
      elseif kind == "boolean" or value == json.null then out[#out + 1] = json.encode(value)
      elseif seen[value] then out[#out + 1] = "@" .. seen[value]
      else
        seen[value] = #out
        if kind == "table" then
          tables[#tables + 1] = value
          out[#out + 1] = getmetatable(value) == "list" and "[" or "{"
          for key, each in pairs(value) do describe(key, seen, out) describe(each, seen, out) end
          out[#out + 1] = "}"
        else
          if getmetatable(value) == "vec3" then objects[#objects + 1] = value end
          out[#out + 1] = tostring(value)
        end
      end
    end

    local function digest(state)
      local out, hash = {}, 0
      tables, objects = {}, {}
      describe(state, {}, out)
      for _, text in ipairs(out) do
        for i = 1, #text do hash = (hash * 31 + text:byte(i)) % 1000000007 end
      end
      return hash
    end

    local function makeValue(dice, node)
      local kind = dice:integer(1, 14)
      if kind <= 2 then return {} end
      if kind == 3 then return json.list() end
      if kind == 4 then return dice:pick(tables) end
      if kind == 5 then return vec3(dice:number(), 1, 2) end
      if kind == 6 then return dice:pick(objects) or quat() end
      if kind == 7 then return ("é"):rep(dice:pick({ 30, 200 })) .. dice:integer(1, 3) end
      if kind == 8 then return dice:pick({ true, false, json.null, node, 0.5, 2.0, "\\0\\xff" }) end
      if kind == 9 then return dice:pick({ math.mininteger, math.maxinteger, -1, 0, 1 << 40 }) end
      return "key" .. dice:integer(1, 9)
    end

    local function listLength(list)
      local length = 0
      while rawget(list, length + 1) ~= nil do length = length + 1 end
      return length
    end

    local function change(dice, node)
      local target, lists, kind = dice:pick(tables), node.state.lists, dice:integer(1, 14)
      local list = dice:pick(lists)
      if target == node.state or target == lists or target == lists[1] or target == lists[2] then
        target = node.state.heap
      end
      if kind <= 3 then target[makeValue(dice, node)] = makeValue(dice, node)
      elseif kind == 4 then rawset(target, makeValue(dice, node), makeValue(dice, node))
      elseif kind == 5 and next(target) ~= nil then target[next(target)] = nil
      elseif kind == 6 then for i = 1, 20 do target[dice:integer(-70, 70)] = i end
      elseif kind == 7 then for _ = 1, 9 do table.insert(list, dice:integer(1, #list + 1), dice:number()) end
      elseif kind == 8 then table.remove(list, math.min(#list, 1))
      elseif kind == 9 then table.sort(list)
      elseif kind == 10 then dice:shuffle(list)
      elseif kind == 11 then table.move(list, 1, #list // 2, 2)
      elseif kind == 12 and #objects > 0 then dice:pick(objects).y = dice:number()
      elseif kind == 13 and getmetatable(target) ~= "list" then
        setmetatable(target, Class):bump()
        assert(getmetatable(target) == Class and target + 1 == #target and not rawget(target, "bump"))
      elseif kind == 14 and not getmetatable(target) then json.list(target)
      end
      assert(#list == listLength(list))
    end

    function M.onReady(node) node.state = { dice = rng(node.id), heap = {}, lists = { {}, {} } } end

    function M.onInput(node, event)
      local state, dice = node.state, node.state.dice
      state.dice = nil
      if event.type == "check" then
        node:setProp("found", digest(state))
      else
        digest(state)
        for _ = 1, 25 do change(dice, node) end
        node:setProp("digest", digest(state))
      end
      state.dice = dice
    end`),
};

test('random changes behave the same with --data, and come back with their props', async (t) => {
  const { restart, folder } = restarter(t, SHUFFLER);
  const plain = (await startScene(t, ['--scripts', folder])).client;
  let client = await restart();
  const nodes = [];
  for (let i = 0; i < 4; i++) nodes.push((await Promise.all([plain, client].map((each) => attach(each, 'shuffler'))))[0]);
  for (let round = 0; round < 30; round++) {
    for (const node of nodes) {
      const [expected, found] = await Promise.all([plain, client].map((each) => send(each, node, 'change')));
      assert.deepEqual(found, expected, `round ${round}`);
    }
  }
  for (let life = 0; life < 6; life++) {
    client = await restart(life % 2 ? 'stop' : 'crash');
    for (const node of nodes) {
      const { digest, found } = await send(client, node, 'check');
      assert.equal(found, digest, `life ${life}`);
      for (let round = 0; round < 5; round++) await send(client, node, 'change');
    }
  }
});

test('changes made while the disk fails are saved when it works again', async (t) => {
  const [data, flags] = [newFolder(), ['--scripts', scriptFolder(SHUFFLER)]];
  const { daemon, client, disk } = await startOnFaultyDisk(t, data, flags);
  const node = await attach(client, 'shuffler');
  await send(client, node, 'change');
  for (let outage = 1; outage <= 3; outage++) {
    const editor = await daemon.connect();
    disk.set('broken');
    for (let i = 0; i < 10; i++) await client.call('input', { node, event: { type: 'change' } });
    await assert.rejects(editor.call('step').then(() => editor.add({})), /connection closed|io_error/);
    disk.clear('broken');
    await daemon.printed(new RegExp(`(the disk works again[^]*){${outage}}`), 'stderr');
  }
  await daemon.crash();
  const { digest, found } = await send((await startStored(t, data, flags)).client, node, 'check');
  assert.equal(found, digest);
});

test('a saved table works as any other, with the API and as a class', async (t) => {
  const { restart } = restarter(t, {
    probe: script(`
      M.parameters = { speed = 2 }
      function M.onReady(node)
        local Base = { greet = function() return "hello" end }
        Base.__index = Base
        node.state = {
          script = M, Base = Base, Late = {}, child = setmetatable({}, Base), at = { 1, 2, 3 },
          fields = { name = "made", groups = { "a" } }, words = { a = "b" }, walked = { 1, 2, 3 },
          logged = setmetatable({}, { __newindex = function(self, k, v) rawset(self, k, v * 2) end }),
          locked = setmetatable({}, { __metatable = "no", __call = function() return 5 end }),
          weak = setmetatable({}, { __mode = "v" }),
        }
        scene.start(function()
          local sum = 0
          for _, each in pairs(node.state.walked) do sum = sum + each scene.wait() end
          node:setProp("sum", sum)
        end)
      end
      function M.answer() return 42 end
      function M.onInput(node)
        local state = node.state
        assert(state.child.greet() == "hello" and node:call("answer") == 42)
        local late = setmetatable({}, state.Late)
        state.Late.__index = { value = 3 }
        assert(late.value == 3 and next(state.Late) == "__index")
        node:setPosition(state.at)
        assert(node:getPosition() == vec3(1, 2, 3) and node:add(state.fields):inGroup("a"))
        assert(json.encode(state.fields) == '{"groups":["a"],"name":"made"}')
        assert(("a"):gsub(".", state.words) == "b" and select("#", table.unpack(state.at)) == 3)
        assert(node:add({ behaviors = { other = {} } }) and node.parameters.speed == 2)
        state.logged[node.id] = 4
        assert(state.logged[node.id] == 8 and state.locked() == 5)
        assert(getmetatable(state.locked) == "no" and not pcall(setmetatable, state.locked, {}))
        assert(getmetatable(state.at) == nil and not pcall(rawset, state.at, nil, 1))
        state.weak[1] = {}
        for _ = 1, 50 do local _ = ("y"):rep(1000):rep(1000) end
        node:setProp("isGone", state.weak[1] == nil)
      end`),
    other: script(''),
  });
  const client = await restart();
  const node = await attach(client, 'probe');
  await client.call('step', { ticks: 5 });
  assert.deepEqual(await send(client, node, 'check'), { sum: 6, isGone: true });
});

test('a saved table follows its class as that gains and loses metamethods', async (t) => {
  const files = {
    late: script(`
      local Class = { __sub = function() return "old" end, __mul = function() return 1 end }
      function M.onReady(node)
        node.state.a, node.state.b = setmetatable({ 1 }, Class), setmetatable({ 2 }, Class)
      end
      local function try(a, b)
        local out = {}
        for i, use in ipairs({
          function() return a + 1 end, function() return "1" + a end, function() return a - b end,
          function() return a * b end, function() return -a end, function() return 1 & a end,
          function() return "x" .. a end, function() return a == b end, function() return #a end,
          function() return a < b end, function() return b <= a end, function() return a <= b end,
          function() return select("#", a(1, 2)) end, function() return tostring(a):sub(1, 5) end,
          function() for key in pairs(a) do return key end end,
          function() do local held <close> = a end return Class.closed end,
          function() return coroutine.wrap(function() return a / b end)() end,
        }) do
          local ok, result = pcall(use)
          out[i] = ok and tostring(result) or "error"
        end
        return table.concat(out, " ")
      end
      function M.onInput(node, event)
        if event.type == "change" then
          for _, name in ipairs({ "add", "sub", "unm", "band", "concat", "len", "tostring" }) do
            Class["__" .. name] = function() return name end
          end
          Class.__mul = nil
          Class.__eq = function() return true end
          Class.__lt = function(a, b) return a[1] < b[1] end
          Class.__call = function(...) return ... end
          Class.__pairs = function() return next, { own = 1 } end
          Class.__close = function() Class.closed = true end
          Class.__div = function() coroutine.yield("yielded") end
        end
        node:setProp("saved", try(node.state.a, node.state.b))
        node:setProp("plain", try(setmetatable({ 1 }, Class), setmetatable({ 2 }, Class)))
      end`),
  };
  const client = await restarter(t, files).restart();
  const node = await attach(client, 'late');
  await send(client, node, 'look');
  const before = await send(client, node, 'look');
  assert.equal(before.saved, before.plain);
  const after = await send(client, node, 'change');
  assert.equal(after.saved, after.plain);
  assert.match(after.saved, /^add add sub error unm band concat true len true .* own true yielded$/);
});

// ---- Code in the state

const SHAPES = `
  local Shape = {}
  Shape.__index = Shape
  function Shape:describe() return self.kind .. self:area() end
  return { Shape = Shape }`;

const ZOO = (square = 'Square', extra = '') =>
  script(`
    local Shape = require("lib.shapes").Shape
    local ${square} = setmetatable({ kind = "square" }, Shape)
    ${square}.__index = ${square}
    function ${square}:area() return self.side ^ 2 // 1 ${extra} end
    Global = { __call = function() return "called" end, __metatable = "mine" }
    local function double(n) return 2 * n end
    local function maker(word) local mt = { __index = { word = word } } return function() return setmetatable({}, mt) end end
    local makeLeft, makeRight = maker("left"), maker("right")
    function M.floor(n) return math.floor(n) end
    function M.onReady(node)
      local state = node.state
      state.square = setmetatable({ side = 3 }, ${square})
      state.heir = setmetatable({ side = 2 }, { __index = ${square} })
      state.locked, state.lazy = setmetatable({}, Global), setmetatable({}, require("lib.lazy"))
      state.left, state.right = makeLeft(), makeRight()
      state.calls = { double, M.floor, [double] = "key" }
      state.big = setmetatable({ side = 1 }, ${square})
      for i = 1, 100 do state.big["f" .. i] = double end
    end
    function M.onInput(node)
      local s = node.state
      local _, text = pcall(function()
        setmetatable(s.locked, Global) -- As scripts had to before metatables were kept.
        assert(not pcall(setmetatable, s.locked, nil))
        return table.concat({ s.square:describe(), s.heir:describe(), s.big:describe(), s.locked(), s.lazy.word,
          s.left.word, s.right.word, s.calls[1](4), s.calls[2](1.5), s.calls[double] or "old", s.big.f100(1) }, " ")
      end)
      node:setProp("text", text)
    end`);

test('metatables and functions that files made come back, as the files now are', async (t) => {
  const { restart, folder, daemon } = restarter(t, {
    zoo: ZOO(),
    'lib/shapes.lua': SHAPES,
    'lib/lazy.lua': 'return { __index = { word = "lazy" } }',
  });
  const rest = 'called lazy left right 8 1 key 2';
  const node = await attach(await restart(), 'zoo');
  let client = await restart('stop');
  assert.equal((await send(client, node, 'tell')).text, `square9.0 square4.0 square1.0 ${rest}`);

  write(folder, 'zoo', ZOO('Square', '+ 1'));
  client = await restart('crash');
  assert.equal((await send(client, node, 'tell')).text, `square10.0 square5.0 square2.0 ${rest}`);
  assert.doesNotMatch(daemon().stderr, /will lose|no script has/);

  write(folder, 'zoo', ZOO('Renamed'));
  client = await restart('stop');
  await daemon().printed(/saved state has zoo:Square, which no script has now/, 'stderr');
  await logged(daemon(), /reloaded zoo/, () => write(folder, 'zoo', ZOO()));
  assert.match((await send(client, node, 'tell')).text, /^square9.0 square4.0 square1.0 .* old 2$/);
});

test('what a restart would lose is reported at its first save, once, with its place', async (t) => {
  const { restart, daemon } = restarter(t, {
    lossy: script(`function M.onInput(node)
      node.state.callback = function() return node end
      node.state.object = setmetatable({ kept = 1 }, { __index = function() return node end })
      scene.after(100, function() end)
      scene.start(function()
        scene.wait(100)
      end)
      node.state.walk = coroutine.create(function()
        coroutine.yield()
      end)
      coroutine.resume(node.state.walk)
      for i = 1, 40 do node.state[i] = i end
      node.state[function() return node end] = true
    end
    function M.onEnterScene(node)
      local object = node.state.object
      if object then node:setProp("found", { object.kept, getmetatable(object) == nil, #node.state }) end
    end`),
  });
  const client = await restart();
  const node = await attach(client, 'lossy');
  for (let i = 0; i < 3; i++) await send(client, node, 'make');
  const first = daemon();
  assert.deepEqual((await propsOf(await restart('stop'), node)).found, [1, true, 40]);
  const warnings = [...first.stderr.matchAll(/lossy\.lua:(\d+): a restart will lose \w+ (\w+)(?:.*key \W+(\w+))?/g)];
  assert.deepEqual(warnings.map((each) => each.slice(1).join(' ').trim()).sort(), [
    '13 function',
    '2 function callback',
    '3 metatable __index',
    '4 timer',
    '6 task',
    '9 coroutine walk',
  ]);
});

test('a metamethod that is replaced in a saved table is saved', async (t) => {
  const { restart } = restarter(t, {
    swap: script(`
      function M.onReady(node) node.state.it = setmetatable({}, { __index = { word = "old" }, __name = "It" }) end
      function M.onInput(node, event)
        local meta = getmetatable(node.state.it)
        if event.type == "swap" then meta.__index, meta.__name = { word = "new" }, nil end
        node:setProp("found", { node.state.it.word, meta.__name or false, rawget(meta, "__name") or false })
      end`),
  });
  const client = await restart();
  const node = await attach(client, 'swap');
  await send(client, node, 'look');
  assert.deepEqual((await send(client, node, 'swap')).found, ['new', false, false]);
  assert.deepEqual((await send(await restart('stop'), node, 'look')).found, ['new', false, false]);
});

for (const ending of ['stop', 'crash']) {
  test(`a metamethod that is replaced in each of many saved tables outlasts a ${ending}`, async (t) => {
    const { restart } = restarter(t, {
      swap: script(`
        function M.onReady(node)
          for i = 1, 2000 do node.state[i] = setmetatable({}, { __name = "old" }) end
        end
        function M.onInput(node, event)
          local new = 0
          for i = 1, 2000 do
            local meta = getmetatable(node.state[i])
            if event.type == "swap" then meta.__name = "new" end
            if meta.__name == "new" then new = new + 1 end
          end
          node:setProp("found", new)
        end`),
    });
    const client = await restart();
    const node = await attach(client, 'swap');
    await send(client, node, 'look');
    await send(client, node, 'swap');
    assert.equal((await send(await restart(ending), node, 'look')).found, 2000);
  });
}

// ---- Large tables

// On the real clock, so that ticks come between the slices of the first save and change the table.
for (const origin of ['{}', 'node.state.early']) {
  test(`a large table can be used while it is first saved, starting from ${origin}`, async (t) => {
    const files = {
      busy: script(`
        local SIZE, copy, dice = 60000, nil, rng(1)
        local function sum(big)
          local total = 0
          for i = 1, SIZE do total = total + (big["k" .. i] or 0) * i end
          for i, each in ipairs(big) do total = total + each * i end
          return total
        end
        function M.onReady(node) node.state.early = {} end
        function M.onInput(node, event)
          if event.type == "fill" then
            local big = ${origin}
            copy = {}
            for i = 1, SIZE do big[i], big["k" .. i], copy[i], copy["k" .. i] = i, i, i, i end
            node.state.big = big
          else
            node:setProp(event.type, { sum(node.state.big), sum(copy or node.state.big) })
            copy = nil
          end
        end
        function M.onPhysicsProcess(node)
          local big = node.state.big
          for _ = 1, copy and 50 or 0 do
            local key, value = dice:integer(1, SIZE), dice:integer(0, 9)
            local name = "k" .. dice:integer(1, SIZE)
            assert(big[key] == copy[key] and rawget(big, name) == copy[name] and #big == #copy)
            big[key], copy[key] = value, value
            big[name], copy[name] = value > 4 and value or nil, value > 4 and value or nil
            table.insert(big, value)
            table.insert(copy, value)
          end
        end`),
    };
    const data = newFolder();
    const flags = ['--scripts', scriptFolder(files), '--clock', 'real', '--tick-rate', 240, '--max-script-time', 20];
    async function tell(client, type) {
      const { tick } = await client.call('input', { node: '/busy', event: { type } });
      while ((await client.call('status')).tick < tick);
      await client.call('set', { node: 1, props: { saved: type } });
      await client.call('backup', { name: type });
      return (await propsOf(client, '/busy'))[type];
    }
    const { daemon, client } = await startStored(t, data, flags);
    await attach(client, 'busy', { name: 'busy' });
    await client.call('backup');
    await tell(client, 'fill');
    const [found, expected] = await tell(client, 'before');
    assert.equal(found, expected);
    await daemon.crash();
    assert.equal((await tell((await startStored(t, data, flags)).client, 'after'))[0], expected);
  });
}
