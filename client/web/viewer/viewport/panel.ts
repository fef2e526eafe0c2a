import type { WebGLRenderer } from 'three';

import { messageOf } from '../../src/support/error.js';
import type { Context } from '../context.js';
import { ProblemList } from '../problems.js';
import { element } from '../ui/dom.js';
import { formatCount } from '../ui/format.js';
import { throttled } from '../ui/throttle.js';
import { toolbar } from './toolbar.js';
import { Viewport } from './viewport.js';

const NO_WEBGL =
  'This browser has no WebGL 2, so there is no picture. The tree and the inspector work.';

/** The middle of the page: the picture, its buttons and its messages. */
export class ViewportPanel {
  readonly element = element('main', { class: 'viewport' });
  /** Undefined without WebGL. */
  readonly viewport: Viewport | undefined;
  readonly #context: Context;
  readonly #tools: ReturnType<typeof toolbar> | undefined;
  readonly #refreshProblems: () => void;
  readonly #empty = element(
    'div',
    { class: 'note', hidden: '' },
    element('h2', {}, 'The scene is empty'),
    element('p', { class: 'for-editors' }, 'Press A to add something, drop a model here, or try:'),
    element('code', { class: 'for-editors' }, 'scenectl add type=mesh props.shape=sphere'),
  );

  constructor(
    context: Context,
    renderer: WebGLRenderer | undefined,
    onMenu: (event: MouseEvent) => void,
  ) {
    this.#context = context;
    if (renderer) {
      this.viewport = new Viewport(context, renderer, onMenu);
      this.#tools = toolbar(context, this.viewport);
      this.element.append(renderer.domElement, this.viewport.tags, this.#tools.element);
    } else {
      context.notices.set('picture', NO_WEBGL, 'bad');
    }
    const problems = new ProblemList(context);
    this.#refreshProblems = throttled(() => problems.refresh(), 100);
    this.element.append(this.#empty, problems.element, context.notices.element);
  }

  /** Call this on each animation frame, with what the binding's `update` gave. */
  draw(hasSceneChanged: boolean): void {
    const { binding, replica, notices } = this.#context;
    const files = binding.loading === 1 ? 'a file' : `${formatCount(binding.loading)} files`;
    const awaited = replica.isWhole ? files : 'the scene';
    notices.set('loading', binding.isComplete ? undefined : `Loading ${awaited}…`);
    this.#empty.toggleAttribute('hidden', !replica.isWhole || replica.size > 1);
    this.#refreshProblems();
    if (!this.viewport) return;
    this.#tools?.refresh();
    try {
      this.viewport.draw(hasSceneChanged);
      if (hasSceneChanged) notices.set('picture', undefined);
    } catch (error) {
      notices.set('picture', `The scene cannot be drawn: ${messageOf(error)}`, 'bad');
    }
  }
}
