// Modal dialogs, opened by showDialog in actions/feedback.js.

import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { Slider } from "./controls.js";
import { SHORTCUTS } from "./shortcuts.js";
import { TOOLS } from "./tools.js";

const CURSOR_KEYS = [
  ["Arrows, Alt+arrows", "Move the cursor by 10, 1 screen pixels"],
  ["Space, held", "Use the tool at the cursor; with the mouse, pan"],
  ["Shift+arrows", "Pan"],
  ["Alt+drag", "Subtract from the mask"],
  ["Shift+click, Alt+click", "Include in, exclude from the selection"],
];

export function Dialog({ dialog }) {
  const element = useRef(null);
  const value = useRef(null);
  useLayoutEffect(() => element.current.showModal(), []);
  // Closing the element, not only removing it, returns the focus to where it was.
  function closeWith(result) {
    value.current = result;
    element.current.close();
  }
  const Content = { apiKey: ApiKeyForm, confirm: Confirmation, iterations: Iterations, shortcuts: ShortcutList }[
    dialog.type
  ];
  return html`<dialog ref=${element} aria-labelledby="dialog-title" onClose=${() => dialog.close(value.current)}>
    <${Content} ...${dialog} close=${closeWith} />
  </dialog>`;
}

function ApiKeyForm({ wasRejected, close }) {
  function submitKey(event) {
    event.preventDefault();
    close(event.target.elements.key.value.trim());
  }
  return html`<form onSubmit=${submitKey}>
    <h2 id="dialog-title">This service needs an API key</h2>
    <p class="hint">${wasRejected ? "That key was not accepted." : "It is kept in this tab only."}</p>
    <label class="field"
      ><span>API key</span><input name="key" type="password" autocomplete="off" pattern="[ -~]+" required
    /></label>
    <div class="buttons">
      <button type="button" onClick=${() => close(null)}>Cancel</button><button class="primary">Use the key</button>
    </div>
  </form>`;
}

function Confirmation({ title, text, confirmLabel, close }) {
  return html`<h2 id="dialog-title">${title}</h2>
    <p>${text}</p>
    <div class="buttons">
      <button onClick=${() => close(null)}>Cancel</button>
      <button class="primary" onClick=${() => close(true)}>${confirmLabel}</button>
    </div>`;
}

/** `imageGrid` has a column per iteration: the fill above its heatmap. */
function Iterations({ imageGrid, iterationCount, close }) {
  const [iteration, setIteration] = useState(1);
  const canvas = useRef(null);
  const [width, height] = [imageGrid.width / iterationCount, imageGrid.height / 2];
  useLayoutEffect(() => {
    for (const row of [0, 1]) {
      canvas.current
        .getContext("2d")
        .drawImage(imageGrid, (iteration - 1) * width, row * height, width, height, row * width, 0, width, height);
    }
  }, [iteration]);
  return html`<h2 id="dialog-title">The last fill and its uncertainty, before refinement and texture</h2>
    <canvas
      ref=${canvas}
      width=${2 * width}
      height=${height}
      role="img"
      aria-label=${`Iteration ${iteration}`}
    ></canvas>
    <${Slider}
      label="Iteration"
      text=${`${iteration}`}
      min="1"
      max=${iterationCount}
      value=${iteration}
      onSlide=${setIteration}
    />
    <div class="buttons"><button onClick=${() => close(null)}>Close</button></div>`;
}

function ShortcutList({ close }) {
  const toolKeys = Object.values(TOOLS).map(({ key, label }) => [key.toUpperCase(), label]);
  return html`<h2 id="dialog-title" tabindex="-1" autofocus>Keyboard shortcuts</h2>
    <dl class="shortcuts">
      ${[...toolKeys, ...CURSOR_KEYS, ...SHORTCUTS].map(
        ([keys, description]) =>
          html`<div>
            <dt>${description}</dt>
            <dd>${keys}</dd>
          </div>`,
      )}
    </dl>
    <div class="buttons"><button onClick=${() => close(null)}>Close</button></div>`;
}
