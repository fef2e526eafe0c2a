---@meta
-- What scened gives its scripts, for the Lua language server. docs/scripts.md is the manual.

---A `vec3`, `{1, 2, 3}`, `{1, 2}` or `{x = 1, y = 2, z = 3}`.
---@alias Vector vec3 | number[] | {x: number, y: number, z: number?}

---A `quat`, `{0, 0, 0, 1}` or `{x = 0, y = 0, z = 0, w = 1}`.
---@alias Rotation quat | number[] | {x: number, y: number, z: number, w: number}

---@alias Axis "x" | "y" | "z" | Vector
---@alias Space "local" | "parent" | "world"

---16 numbers, column by column, with the translation at 13, 14 and 15.
---@alias Matrix number[]

---------------------------------------------------------------------------------------------------
-- Scripts

---What a script returns. Its other functions can be reached with `node:call`, and by timers.
---@class Script
---@field parameters? table<string, any> Defaults. With them, other parameters are refused.
---@field onEnterScene? fun(node: Node)
---@field onReady? fun(node: Node) Once in the node's life, restarts included.
---@field onPhysicsProcess? fun(node: Node, delta: number)
---@field onProcess? fun(node: Node, delta: number, alpha: number)
---@field onInput? fun(node: Node, event: InputEvent, client: integer?): boolean? True stops it.
---@field onExitScene? fun(node: Node)
---@field onWorldChanged? fun(node: Node)
---@field onClientJoined? fun(node: Node, client: integer, name: string)
---@field onClientLeft? fun(node: Node, client: integer, name: string)
---@field onSignal? fun(node: Node, name: string, data: any, from: integer?)
---@field onPlayerSignal? fun(node: Node, name: string, data: any, from: integer): boolean?
---@field onContactEnter? fun(node: Node, other: Node, contact: Contact)
---@field onContactExit? fun(node: Node, other: Node) `other` may no longer exist.
---@field onAreaEnter? fun(node: Node, other: Node)
---@field onAreaExit? fun(node: Node, other: Node) `other` may no longer exist.
---@field onReload? fun(node: Node) After the file was saved and has been loaded again.
---@field [string] any

---@alias InputEvent KeyEvent | MouseButtonEvent | MouseMoveEvent | WheelEvent | GamepadButtonEvent | GamepadAxisEvent | {type: string, [string]: any}

---@class KeyEvent
---@field type "key"
---@field code string The place of the key, as browsers name it: "KeyW", "Space", "ArrowUp".
---@field pressed boolean
---@field key? string What it types in the player's layout.
---@field repeat? boolean
---@field modifiers? ("shift" | "control" | "alt" | "meta")[]

---@class MouseButtonEvent
---@field type "mouseButton"
---@field button "left" | "middle" | "right" | "back" | "forward"
---@field pressed boolean
---@field position? number[] From -1 to 1 across the view, with y up.
---@field modifiers? ("shift" | "control" | "alt" | "meta")[]

---@class MouseMoveEvent
---@field type "mouseMove"
---@field delta number[] In pixels, with y up.
---@field position? number[]

---@class WheelEvent
---@field type "wheel"
---@field delta number[] In pixels, with y up.

---@class GamepadButtonEvent
---@field type "gamepadButton"
---@field pad integer
---@field button integer Its number in the browsers' standard layout.
---@field pressed boolean
---@field value? number From 0 to 1, for a trigger.

---@class GamepadAxisEvent
---@field type "gamepadAxis"
---@field pad integer
---@field axis integer Its number in the browsers' standard layout.
---@field value number From -1 to 1.

---------------------------------------------------------------------------------------------------
-- Nodes

---The parameters of the behavior `animation`.
---@class AnimationParameters
---@field clip? string | integer
---@field blend? table<string, number> In place of `clip`: a weight for each clip, by its name.
---@field fade? number The seconds that a change takes.
---@field speed? number
---@field loop? boolean
---@field time? number

---@class BlendedClip
---@field clip integer Its index.
---@field time number
---@field weight number What it has now.

---@class NodeFields
---@field name? string
---@field type? string
---@field visible? boolean
---@field layer? integer | lightuserdata
---@field processMode? "inherit" | "pausable" | "whenPaused" | "always" | "disabled"
---@field groups? string[]
---@field props? table<string, any> Merged by key. `json.null` deletes one.
---@field behaviors? table<string, table | lightuserdata> Merged by name. `json.null` takes one away.
---@field content? string | lightuserdata The hash of its kept file.
---@field bounds? number[] | lightuserdata
---@field owner? integer | lightuserdata
---@field ownerMoves? boolean
---@field audience? integer[] | lightuserdata

---@class TransformFields
---@field position? vec3 | number[]
---@field rotation? quat | number[]
---@field euler? vec3 | number[]
---@field scale? vec3 | number[] | number
---@field matrix? Matrix

---@class Placement: TransformFields
---@field space? "local" | "world"
---@field teleport? boolean

---@class NewNode: NodeFields, TransformFields
---@field parent? Node | string Only for `scene.add` and `scene.spawn`.
---@field index? integer Its place among its siblings, from 0.
---@field instanceOf? Node | string Makes it an instance of that subtree.
---@field children? NewNode[]

---Either a position and a radius, or a box, in world space.
---@class Region
---@field position? Vector
---@field radius? number
---@field box? number[] The least x, y and z, and then the greatest.

---@class Query
---@field name? string
---@field match? string The name in any letter case, where `*` stands for any characters and `?` for one.
---@field type? string
---@field group? string
---@field props? table Props that it has, with equal values. `json.null` is for one that it lacks.
---@field behavior? string
---@field within? Region Where its world position is.
---@field detached? boolean Search the tops of detached subtrees instead.

---A handle. Two handles to one node are equal, and one can be a key. Once the node is removed,
---every method but `exists` raises an error.
---@class Node
---@field id integer
---@field state table This script's own data for the node. It outlives reloads and restarts.
---@field parameters table What this script was attached with, and its defaults.
local Node = {}

---@return boolean
function Node:exists() end

---Adds a child, or a whole subtree. Its `onReady` runs when the present callback has returned.
---@param fields? NewNode
---@return Node
function Node:add(fields) end

---@param options? {parent: Node?, name: string?}
---@return Node
function Node:duplicate(options) end

---Drops overrides of a node in an instance, or all of them.
---@param options? {fields: string[]?, subtree: boolean?}
function Node:revert(options) end

---Makes an instance ordinary nodes.
function Node:unlink() end

function Node:remove() end

---Takes the subtree out of the scene, until `reparent` brings it back.
function Node:detach() end

---@param parent Node
---@param keep? "local" | "world"
---@overload fun(self: Node, fields: {parent: Node?, index: integer?, keep: ("local" | "world")?})
function Node:reparent(parent, keep) end

---@return Node?
function Node:getParent() end

---@return Node[]
function Node:getChildren() end

---The first child of that name.
---@param name string
---@return Node?
function Node:getChild(name) end

---@return string?
function Node:getPath() end

---The descendants that match, depth first.
---@param query? Query
---@return Node[]
function Node:find(query) end

---@param query? Query
---@return Node?
function Node:findFirst(query) end

---What the command `get` replies, with ids for nodes and lists for vectors.
---@param fields? string[] Only these.
---@param options? {tick: number?, asSeenBy: integer?, relativeTo: Node?} As for the command, and for queries.
---@return table
function Node:get(fields, options) end

---What the command `clips` replies: the clips that this subtree can play, and where its own is.
---@return {clips: {index: integer, name: string, seconds: number}[], clip: integer?, time: number?, blend: BlendedClip[]?, fading: number?}
function Node:getClips() end

---@param fields NodeFields
function Node:set(fields) end

---@return string
function Node:getName() end

---@param name string
function Node:setName(name) end

---@return string
function Node:getType() end

---Whether it and all its ancestors are visible.
---@return boolean
function Node:isVisible() end

---@param visible boolean
function Node:setVisible(visible) end

---@return boolean
function Node:isInScene() end

---@return boolean
function Node:isProcessed() end

---@param group string
function Node:joinGroup(group) end

---@param group string
function Node:leaveGroup(group) end

---@param group string
---@return boolean
function Node:inGroup(group) end

---A copy of its props.
---@return table<string, any>
function Node:getProps() end

---@param key string
---@return any
function Node:getProp(key) end

---Props are streamed to clients. Nil deletes the key.
---@param key string
---@param value any
function Node:setProp(key, value) end

---@param name string
---@param parameters? table | AnimationParameters
function Node:attachBehavior(name, parameters) end

---@param name string
function Node:detachBehavior(name) end

---@param name string
---@return boolean
function Node:hasBehavior(name) end

---Another script's state for this node, or nil if the node does not have that script.
---@param script string
---@return table?
function Node:getState(script) end

---@param behavior string
---@return table?
function Node:getParameters(behavior) end

---Calls the function `name` of the first of the node's scripts that has one, with the node and
---these arguments. If none has, it returns nothing.
---@param name string
---@param ... any
---@return any ...
function Node:call(name, ...) end

---Queues an event for `onInput` in the subtree, before the next tick.
---@param event InputEvent
function Node:input(event) end

---@param fields Placement
function Node:setTransform(fields) end

---@return vec3
function Node:getPosition() end

---@param position Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setPosition(position) end

---@return vec3
function Node:getWorldPosition() end

---@param position Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setWorldPosition(position) end

---@return vec3
function Node:getEuler() end

---@param angles Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setEuler(angles) end

---@return vec3
function Node:getScale() end

---@param scale Vector | number
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setScale(scale) end

---@return quat
function Node:getRotation() end

---@param rotation Rotation
---@overload fun(self: Node, x: number, y: number, z: number, w: number)
function Node:setRotation(rotation) end

---@return quat
function Node:getWorldRotation() end

---@param rotation Rotation
---@overload fun(self: Node, x: number, y: number, z: number, w: number)
function Node:setWorldRotation(rotation) end

---Replaces the whole rotation.
---@param angle number
function Node:setRotationX(angle) end

---Replaces the whole rotation.
---@param angle number
function Node:setRotationY(angle) end

---Replaces the whole rotation.
---@param angle number
function Node:setRotationZ(angle) end

---@param matrix Matrix
function Node:setRotationFromMatrix(matrix) end

---@return Matrix
function Node:getMatrix() end

---@param matrix Matrix
function Node:setMatrix(matrix) end

---@return Matrix
function Node:getWorldMatrix() end

---@param matrix Matrix
function Node:setWorldMatrix(matrix) end

---@param offset Vector
---@param space? Space Default: "parent".
---@overload fun(self: Node, x: number, y: number, z: number?, space: Space?)
function Node:translate(offset, space) end

---@param axis Axis
---@param angle number
---@param space? Space Default: "local".
function Node:rotate(axis, angle, space) end

---@param angle number
---@param space? Space Default: "local".
function Node:rotateX(angle, space) end

---@param angle number
---@param space? Space Default: "local".
function Node:rotateY(angle, space) end

---@param angle number
---@param space? Space Default: "local".
function Node:rotateZ(angle, space) end

---@param turn Rotation
---@param space? Space Default: "local".
function Node:rotateBy(turn, space) end

---Aims its -Z axis at a point in the world, or at a node.
---@param target Vector | Node
---@param up? Vector
---@overload fun(self: Node, x: number, y: number, z: number?, up: Vector?)
function Node:lookAt(target, up) end

---Tells renderers not to interpolate this frame's move.
function Node:markTeleported() end

---@param point Vector
---@return vec3
function Node:toWorld(point) end

---@param point Vector
---@return vec3
function Node:toLocal(point) end

---Where its -Z axis points in the world, with length 1.
---@return vec3
function Node:getForward() end

---@return vec3? min
---@return vec3? max
function Node:getBounds() end

---@return vec3? min
---@return vec3? max
function Node:getWorldBounds() end

---------------------------------------------------------------------------------------------------
-- Bodies. All vectors are in world space.

---@class Body
---@field kind "static" | "kinematic" | "dynamic" | "character" | "area"
---@field active boolean
---@field problem? string Why it is not active.
---@field sleeping boolean
---@field velocity vec3
---@field angularVelocity vec3
---@field grounded boolean
---@field ground? Node
---@field groundNormal? vec3

---@class Joint
---@field active boolean
---@field problem? string Why it is not active.
---@field angle number Of a hinge, with its whole turns, or the twist of a ball joint.
---@field travel number Of a slider.

---@class Contact
---@field point vec3
---@field normal vec3 Points away from the other body.
---@field speed number At which the two approached.

---@class QueryFilters
---@field mask? integer[] The collision layers to hit, from 0 to 31. Default: all.
---@field exclude? Node[] It passes through these and their descendants.
---@field areas? boolean Whether it hits areas.
---@field tick? number It meets the bodies as they were at the end of this tick, which may be fractional.
---@field asSeenBy? integer A client. It stands for the tick that this one was showing when it sent its input.

---@class Ray: QueryFilters
---@field from Vector
---@field to Vector

---@class Sweep: Ray
---@field shape table A `box`, a `sphere` or a `capsule`, written as for a body.
---@field rotation? quat | number[]

---@class Overlap: QueryFilters
---@field position Vector
---@field shape table A `box`, a `sphere` or a `capsule`, written as for a body.
---@field rotation? quat | number[]

---@class Hit
---@field node Node
---@field point vec3
---@field normal vec3
---@field distance number

---@return Body
function Node:getBody() end

---Reads the behavior `joint`.
---@return Joint
function Node:getJoint() end

---@return vec3
function Node:getVelocity() end

---@param velocity Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setVelocity(velocity) end

---@return vec3
function Node:getAngularVelocity() end

---@param velocity Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:setAngularVelocity(velocity) end

---@param impulse Vector
---@param point? Vector Where it strikes. Default: the centre.
---@overload fun(self: Node, x: number, y: number, z: number?, point: Vector?)
function Node:applyImpulse(impulse, point) end

---@param impulse Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:applyAngularImpulse(impulse) end

---What it touched in the last tick, or shared an area with.
---@return Node[]
function Node:getTouching() end

---Makes a character walk until it is told otherwise. The y is ignored.
---@param velocity Vector
---@overload fun(self: Node, x: number, y: number, z: number?)
function Node:walk(velocity) end

---@param speed number
---@return boolean jumped False unless it was grounded.
function Node:jump(speed) end

---@return boolean
function Node:isGrounded() end

---------------------------------------------------------------------------------------------------
-- The scene

---@class scene
---@field root Node
scene = {}

---@param node integer | string An id, or a path such as "/level/door" or "#42/door".
---@return Node?
function scene.get(node) end

---@param fields? NewNode
---@return Node
function scene.add(fields) end

---Adds the nodes of a file, or an instance of a prefab, and gives their top.
---@param what string | Node A scene file or a model in the assets folder, or the source of the instance.
---@param fields? NewNode For the top, over those that it has already.
---@return Node
function scene.spawn(what, fields) end

---@param query? Query
---@return Node[]
function scene.find(query) end

---@param query? Query
---@return Node?
function scene.findFirst(query) end

---@return Node[]
function scene.drawOrder() end

---@return Node?
function scene.getCamera() end

---@param node Node?
function scene.setCamera(node) end

---Runs a function, and takes back its edits of nodes if it raises an error.
---@param edit fun(): any
---@return any ...
function scene.batch(edit) end

---The ticks that have ended.
---@return integer
function scene.getTick() end

---@return number seconds
function scene.getTime() end

---@return number
function scene.getTickRate() end

---@return boolean
function scene.isPaused() end

---@param paused? boolean Default: true.
function scene.pause(paused) end

function scene.resume() end

---@return {client: integer, name: string, state: table?, roundTrip: number?}[]
function scene.getClients() end

---@param name string
---@param data? any
---@param to? integer | integer[] One client, or up to 4,096. Default: every subscriber, and every `onSignal`.
---@return boolean sent False if one of those clients has left. The others get it all the same.
---@return integer[]? absent For a list, those who have left.
function scene.emit(name, data, to) end

---@param seconds number
---@param action string | fun(node: Node, ...: any) A name of one of the script's functions outlives reloads and restarts.
---@param ... any
---@return integer timer
function scene.after(seconds, action, ...) end

---@param seconds number
---@param action string | fun(node: Node, ...: any) A name of one of the script's functions outlives reloads and restarts.
---@param ... any
---@return integer timer
function scene.every(seconds, action, ...) end

---Runs a function at once, as a task that may call `scene.wait`.
---@param task string | fun(node: Node, ...: any)
---@param ... any
---@return integer timer
function scene.start(task, ...) end

---@param seconds? number Default: until the next tick.
function scene.wait(seconds) end

---Ends a timer or a waiting task of this script on this node.
---@param timer integer?
---@return boolean cancelled False if it was not waiting.
function scene.cancel(timer) end

---@param ray Ray
---@return Hit?
function scene.raycast(ray) end

---@param sweep Sweep
---@return Hit? hit Its `distance` is how far the shape got.
function scene.sweep(sweep) end

---@param overlap Overlap
---@return Node[] nodes In order of id.
function scene.overlap(overlap) end

---@return vec3
function scene.getGravity() end

---@param gravity Vector
---@overload fun(x: number, y: number, z: number?)
function scene.setGravity(gravity) end

---------------------------------------------------------------------------------------------------
-- Vectors and rotations. Operators and methods give new values.

---@class vec3
---@field x number
---@field y number
---@field z number
---@operator add(Vector): vec3
---@operator sub(Vector): vec3
---@operator mul(number | Vector): vec3
---@operator div(number | Vector): vec3
---@operator unm: vec3
---@overload fun(x: number, y: number, z: number?): vec3
---@overload fun(from: Vector?): vec3
vec3 = {}

---@return number
function vec3:length() end

---@return number
function vec3:lengthSquared() end

---@param other Vector
---@return number
function vec3:distance(other) end

---@param other Vector
---@return number
function vec3:dot(other) end

---@param other Vector
---@return vec3
function vec3:cross(other) end

---Length 1, or zero if it is zero.
---@return vec3
function vec3:normalized() end

---Shortened if it is longer than `length`.
---@param length number
---@return vec3
function vec3:limited(length) end

---@param other Vector
---@return number
function vec3:angleTo(other) end

---@param other Vector
---@param share number
---@return vec3
function vec3:lerp(other, share) end

---At most `step` closer to `target`.
---@param target Vector
---@param step number
---@return vec3
function vec3:moveToward(target, step) end

---@param normal Vector
---@return vec3
function vec3:reflect(normal) end

---@return number x
---@return number y
---@return number z
function vec3:unpack() end

---@return vec3
function vec3:clone() end

---`a * b` turns by `b` and then by `a`. `a * v` turns a vector. `quat()` turns nothing.
---@class quat
---@field x number
---@field y number
---@field z number
---@field w number
---@operator mul(quat): quat
---@operator mul(vec3): vec3
---@overload fun(x: number, y: number, z: number, w: number): quat
---@overload fun(from: Rotation?): quat
quat = {}

---@param axis Axis
---@param angle number
---@return quat
function quat.fromAxisAngle(axis, angle) end

---@param angles Vector
---@return quat
---@overload fun(x: number, y: number, z: number): quat
function quat.fromEuler(angles) end

---The shortest turn from one direction to another.
---@param from Vector
---@param to Vector
---@return quat
function quat.between(from, to) end

---The rotation that points -Z along a direction.
---@param direction Vector
---@param up? Vector
---@return quat
function quat.lookingAlong(direction, up) end

---@return quat
function quat:inverse() end

---@return quat
function quat:normalized() end

---@param other Rotation
---@param share number
---@return quat
function quat:slerp(other, share) end

---@return vec3
function quat:toEuler() end

---@param other Rotation
---@return number
function quat:angleTo(other) end

---@return number x
---@return number y
---@return number z
---@return number w
function quat:unpack() end

---@return quat
function quat:clone() end

---------------------------------------------------------------------------------------------------
-- Random numbers, JSON and the log

---@class Rng
local Rng = {}

---A source of its own, which can be kept in `node.state`.
---@param seed integer
---@return Rng
function rng(seed) end

---From `low` up to, but not including, `high`. Without them, from 0 to 1.
---@param low number
---@param high number
---@return number
---@overload fun(self: Rng): number
function Rng:number(low, high) end

---@param low integer
---@param high integer Included.
---@return integer
function Rng:integer(low, high) end

---@generic T
---@param list T[]
---@return T?
function Rng:pick(list) end

---@generic T
---@param list T[] Shuffled in place.
---@return T[]
function Rng:shuffle(list) end

---@return vec3
function Rng:direction() end

---@class json
---@field null lightuserdata JSON's null, where nil would just be absent.
json = {}

---@param value any
---@return string
function json.encode(value) end

---@param text string
---@return any
function json.decode(text) end

---Marks a table as a list, so that it is `[]` when it is empty.
---@param list? table
---@return table
function json.list(list) end

---Each logs its arguments as one line, with what is in their tables. `print` is `log.info`.
log = {}

---@param ... any
function log.debug(...) end

---@param ... any
function log.info(...) end

---@param ... any
function log.warn(...) end

---@param ... any
function log.error(...) end
