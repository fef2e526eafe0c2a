"""Blender's side of blender.test.mjs.

blender --background --python blender_level.py -- make LEVEL.glb
blender --background --python blender_level.py -- rework FIRST.glb SECOND.glb
blender --background --python blender_level.py -- describe LEVEL.glb REPORT.json
"""
import json
import sys
from typing import Any

import bpy
import numpy

# Blender 3.4's importer uses this alias, which Debian's numpy has dropped.
numpy.bool = bool


def add(name: str, data: Any, location: tuple[float, float, float], **properties: Any) -> Any:
    made = bpy.data.objects.new(name, data)
    made.location = location
    for key, value in properties.items():
        made[key] = value
    bpy.context.scene.collection.objects.link(made)
    return made


def make_mesh(name: str, corners: list[tuple[float, float, float]]) -> Any:
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(corners, [], [range(len(corners))])
    mesh.materials.append(bpy.data.materials.new(f"{name} paint"))
    return mesh


def add_action(rig: Any, name: str, bone: str, path: str, values: list[Any]) -> None:
    rig.animation_data_create().action = action = bpy.data.actions.new(name)
    for frame, value in zip((0, 24), values):
        setattr(rig.pose.bones[bone], path, value)
        rig.pose.bones[bone].keyframe_insert(path, frame=frame)
    setattr(rig.pose.bones[bone], path, values[0])
    rig.animation_data.nla_tracks.new().strips.new(name, 0, action)
    rig.animation_data.nla_tracks[-1].name = name
    rig.animation_data.action = None


def add_rig() -> None:
    rig = add("Rig", bpy.data.armatures.new("Rig"), (2, 0, 0), hp=100)
    bpy.context.view_layer.objects.active = rig
    bpy.ops.object.mode_set(mode="EDIT")
    for height, name in enumerate(("Hip", "Arm")):
        bone = rig.data.edit_bones.new(name)
        bone.head, bone.tail = (0, 0, height), (0, 0, height + 1)
    rig.data.edit_bones["Arm"].parent = rig.data.edit_bones["Hip"]
    bpy.ops.object.mode_set(mode="OBJECT")

    body = add("Body", make_mesh("Body", [(0, 0, 0), (1, 0, 0), (1, 0, 2), (0, 0, 2)]), (0, 0, 0))
    body.parent = rig
    body.vertex_groups.new(name="Hip").add([0, 1], 1, "REPLACE")
    body.vertex_groups.new(name="Arm").add([2, 3], 1, "REPLACE")
    body.modifiers.new("Rig", "ARMATURE").object = rig
    add_action(rig, "Walk", "Hip", "location", [(0, 0, 0), (3, 0, 0)])
    add_action(rig, "Wave", "Arm", "rotation_quaternion", [(1, 0, 0, 0), (0.8, 0.6, 0, 0)])


def export(path: str) -> None:
    bpy.ops.export_scene.gltf(
        filepath=path, export_extras=True, export_lights=True, export_cameras=True
    )


def make(path: str) -> None:
    corners = [(-9, -9, 0), (9, -9, 0), (9, 9, 0), (-9, 9, 0)]
    floor = add("Floor", make_mesh("Floor", corners), (0, 0, -1), color="mossy", friction=0.5)
    floor.data["surface"] = "grass"
    floor.data.materials[0]["sound"] = "soft"
    add("Spawn", None, (1, 2, 3), asset="chair_01", mesh=0, loot={"gold": 7, "tags": [1, 2]})
    for x, kind in enumerate(("POINT", "SPOT", "SUN")):
        light = bpy.data.lights.new(f"{kind} data", kind)
        light.color, light.energy, light["flicker"] = (1, 0.5, 0.25), 3 + x, 0.25
        add(kind, light, (x, 0, 5), kind="torch", range=12)
    camera = add("Camera", bpy.data.cameras.new("Lens"), (0, -9, 2), far="away")
    camera.data["shake"] = 2
    add_rig()
    export(path)


def add_plate(name: str, x: float, height: float, **properties: Any) -> Any:
    corners = [(-1, -1, height), (1, -1, height), (1, 1, height), (-1, 1, height)]
    return add(name, make_mesh(name, corners), (x, 0, 0), **properties)


def rework(first_path: str, second_path: str) -> None:
    """Exports a level, does an artist's day of work on it, and exports it again."""
    names = ("Crate", "Door", "Ledge", "Pillar", "Rubble", "Statue", "Wall")
    plates = {name: add_plate(name, 10 + 10 * i, 1 + i, hp=1) for i, name in enumerate(names)}
    add_rig()
    export(first_path)

    add_plate("Arch", 80, 8)
    plates["Crate"]["hp"] = 5
    plates["Door"].name = "Gate"
    plates["Ledge"].location.z = 10
    plates["Pillar"].parent = add("Temple", None, (0, 0, 20))
    for name in ("Rubble", "Statue"):
        bpy.data.objects.remove(plates[name])
    for vertex in plates["Wall"].data.vertices:
        vertex.co.z += 30
    rig = bpy.data.objects["Rig"]
    add_action(rig, "Bow", "Hip", "location", [(0, 0, 0), (0, 0, 1)])
    export(second_path)


def properties_of(block: Any) -> dict[str, Any]:
    """The custom properties of an object or a data block."""
    return {key: block[key] for key in block.keys() if key != "cycles"}


def to_json(nested: Any) -> Any:
    return nested.to_dict() if hasattr(nested, "to_dict") else nested.to_list()


def describe_object(each: Any) -> dict[str, Any]:
    facts = {"type": each.type, "at": each.matrix_world.translation[:]}
    facts["properties"] = properties_of(each)
    if each.data:
        facts["data"] = properties_of(each.data)
    if each.type == "LIGHT":
        facts["light"] = [each.data.name, each.data.type, each.data.energy, *each.data.color]
    elif each.type == "ARMATURE":
        facts["bones"] = {bone.name: bone.parent and bone.parent.name for bone in each.data.bones}
    elif each.type == "MESH":
        facts["groups"] = [group.name for group in each.vertex_groups]
        facts["materials"] = {paint.name: properties_of(paint) for paint in each.data.materials}
    return facts


def pose_at_end(track: Any) -> list[list[float]]:
    """Where the vertices of the body are when the action in this track ends."""
    rig = bpy.data.objects["Rig"]
    rig.animation_data.action = track.strips[0].action
    bpy.context.scene.frame_set(24)
    body = bpy.data.objects["Body"].evaluated_get(bpy.context.evaluated_depsgraph_get())
    corners = [list(body.matrix_world @ vertex.co) for vertex in body.data.vertices]
    bpy.context.scene.frame_set(0)
    return corners


def describe(path: str, report_path: str) -> None:
    bpy.ops.import_scene.gltf(filepath=path)
    bpy.context.view_layer.update()
    objects = {each.name: describe_object(each) for each in bpy.context.scene.objects}
    tracks = bpy.data.objects["Rig"].animation_data.nla_tracks
    report = {"objects": objects, "actions": {track.name: pose_at_end(track) for track in tracks}}
    with open(report_path, "w", encoding="utf-8") as file:
        json.dump(report, file, default=to_json)


bpy.ops.wm.read_factory_settings(use_empty=True)
job, *paths = sys.argv[sys.argv.index("--") + 1:]
{"make": make, "rework": rework, "describe": describe}[job](*paths)
