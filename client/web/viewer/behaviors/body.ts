// The form of a body. It shows only the parameters that count for the body's kind.
import { Matrix4, Vector3 } from 'three';

import type { BodyKind, JsonObject, ReplicaNode } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import type { Context } from '../context.js';
import type { Field, SectionPlan } from '../inspector/fields.js';
import { Parameters, parametersOf, withValue } from './parameters.js';

const KINDS: BodyKind[] = ['static', 'dynamic', 'kinematic', 'character', 'area'];
const CONVEX_SHAPES = ['box', 'sphere', 'capsule', 'hull'];
const AXES = ['none', 'x', 'y', 'z', 'xy', 'xz', 'yz', 'xyz'];
/** What a flat mesh gets for a thickness. */
const LEAST_SIZE = 0.01;

const kindOf = (values: JsonObject) => (values.kind ?? 'dynamic') as BodyKind;
const shapeOf = ({ shape }: JsonObject) => (isObject(shape) ? Object.keys(shape)[0] : '');
const takesMesh = (kind: string) => kind === 'static' || kind === 'kinematic';
const rounded = (value: number) => Number(value.toFixed(3));

/** The box around what a subtree draws, in its top's space. It is empty if that is nothing. */
function drawnBox({ binding }: Context, node: ReplicaNode) {
  return binding.bounds(node, new Matrix4().fromArray(node.world).invert());
}

/** Gives the parameters a shape of that name, which fits around what the node draws. */
function withShape(context: Context, node: ReplicaNode, values: JsonObject, name: string) {
  const box = drawnBox(context, node);
  const size = box.isEmpty() ? new Vector3(1, 1, 1) : box.getSize(new Vector3());
  const [x, y, z] = size.toArray().map((it) => Math.max(rounded(it), LEAST_SIZE));
  const width = Math.max(x, z);
  const fitted: JsonObject = {
    box: [x, y, z],
    sphere: Math.max(width, y) / 2,
    capsule: { radius: width / 2, height: Math.max(width, y) },
  };
  const offset = box.getCenter(new Vector3()).toArray().map(rounded);
  const shaped = { ...values, shape: { [name]: fitted[name] ?? true } };
  return withValue(shaped, ['offset'], name in fitted && offset.some(Boolean) ? offset : null);
}

/** It is static, so that nothing falls before the user has said so. */
export function firstBody(context: Context, node: ReplicaNode): JsonObject {
  const { shape = 'box', asset } = node.props;
  const isBuiltIn = node.type === 'mesh' && asset === undefined && !node.childCount;
  const hasMesh = [...context.replica.walk(node)].some(({ type }) => type === 'mesh');
  let name = hasMesh ? 'mesh' : 'box';
  if (isBuiltIn && (shape === 'box' || shape === 'sphere')) name = shape;
  return withShape(context, node, { kind: 'static' }, name);
}

function sizeFields(form: Parameters): Field[] {
  const shape = shapeOf(form.values);
  if (shape === 'box') return [form.vector('Size', ['shape', 'box'], [1, 1, 1])];
  if (shape === 'sphere') return [form.number('Radius', ['shape', 'sphere'], 0.5)];
  if (shape !== 'capsule') return [];
  return [
    form.number('Radius', ['shape', 'capsule', 'radius'], 0.5),
    form.number('Height', ['shape', 'capsule', 'height'], 2),
  ];
}

function mainFields(context: Context, node: ReplicaNode, form: Parameters): Field[] {
  const kind = kindOf(form.values);
  // A mesh has no inside, so a body that needs one gets the hull of it.
  const withKind = (values: JsonObject, next: string) =>
    shapeOf(values) === 'mesh' && !takesMesh(next)
      ? { ...values, kind: next, shape: { hull: true } }
      : { ...values, kind: next };
  const shapes = takesMesh(kind) ? [...CONVEX_SHAPES, 'mesh'] : CONVEX_SHAPES;
  const hasWeight = kind === 'dynamic' || kind === 'character';
  return [
    form.choice('Kind', KINDS, kindOf, withKind),
    form.choice('Shape', shapes, shapeOf, (values, it) => withShape(context, node, values, it)),
    ...sizeFields(form),
    form.vector('Offset', ['offset']),
    ...(hasWeight ? [form.number('Mass', ['mass'], 1, { step: 1 })] : []),
    ...(kind === 'area' ? [] : [form.number('Friction', ['friction'], 0.5)]),
    ...(kind === 'area' ? [] : [form.number('Bounce', ['restitution'], 0)]),
  ];
}

function lockField(form: Parameters, label: string, key: string): Field {
  const read = (values: JsonObject) =>
    ['x', 'y', 'z'].filter((axis) => (values[key] as string | undefined)?.includes(axis)).join('');
  return form.choice(
    label,
    AXES,
    (values) => read(values) || 'none',
    (values, axes) => withValue(values, [key], axes === 'none' ? null : axes),
  );
}

function furtherFields(form: Parameters): Field[] {
  const layers = [form.list('Layers', ['layers'], '0'), form.list('Mask', ['mask'], 'all')];
  const falling = [
    form.number('Gravity', ['gravityScale'], 1),
    form.vector('Velocity', ['velocity']),
  ];
  switch (kindOf(form.values)) {
    case 'dynamic':
      return [
        ...layers,
        ...falling,
        form.vector('Spin', ['angularVelocity']),
        form.number('Damping', ['damping'], 0),
        form.number('Spin damping', ['angularDamping'], 0.05),
        lockField(form, 'Lock position', 'lockPosition'),
        lockField(form, 'Lock rotation', 'lockRotation'),
        form.switch('Can sleep', ['canSleep'], true),
      ];
    case 'character':
      return [
        ...layers,
        ...falling,
        form.number('Step height', ['stepHeight'], 0.35),
        form.number('Slope limit', ['slopeLimit'], Math.PI / 4, { step: 1, isAngle: true }),
        form.number('Push force', ['pushForce'], 500, { step: 10 }),
      ];
    default:
      return layers;
  }
}

export function bodySections(context: Context): SectionPlan[] {
  const withForm = (fieldsOf: (form: Parameters, node: ReplicaNode) => Field[]) => {
    return (node: ReplicaNode) => {
      const values = parametersOf(node, 'body');
      return values ? fieldsOf(new Parameters('body', values), node) : [];
    };
  };
  return [
    {
      title: 'Body',
      behavior: 'body',
      fieldsOf: withForm((form, node) => mainFields(context, node, form)),
    },
    { title: 'Body details', isFolded: true, fieldsOf: withForm(furtherFields) },
  ];
}
