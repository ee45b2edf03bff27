// Small controls that the panels share.

import { h, html } from "../vendor/preact.js";

export function Icon({ shape }) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    ${shape.map(([tag, attributes]) => h(tag, attributes))}
  </svg>`;
}

export function IconButton({ icon, label, shortcut, ...properties }) {
  const title = shortcut ? `${label} (${shortcut})` : label;
  return html`<button type="button" class="icon-button" aria-label=${label} title=${title} ...${properties}>
    <${Icon} shape=${icon} />
  </button>`;
}

/** Radio buttons that look like one segmented button. `options` maps values to labels. */
export function Segments({ label, options, value, onSelect, disabled }) {
  return html`<div class="segments" role="radiogroup" aria-label=${label}>
    ${Object.entries(options).map(
      ([option, text]) =>
        html`<label>
          <input
            type="radio"
            name=${label}
            checked=${option === value}
            disabled=${disabled}
            onChange=${() => onSelect(option)}
          />${text}
        </label>`,
    )}
  </div>`;
}

/** `options` are `[value, label]` pairs. */
export function Select({ label, options, value, onSelect, ...properties }) {
  return html`<label class="field">
    <span>${label}</span>
    <select aria-label=${label} value=${value} onChange=${(event) => onSelect(event.target.value)} ...${properties}>
      ${options.map(([option, text]) => html`<option value=${option}>${text}</option>`)}
    </select>
  </label>`;
}

/** `text` is the value as it is displayed and announced. */
export function Slider({ label, text, onSlide, ...properties }) {
  return html`<label class="field slider">
    <span>${label}</span>
    <input
      type="range"
      aria-label=${label}
      aria-valuetext=${text}
      onInput=${(event) => onSlide(event.target.valueAsNumber)}
      ...${properties}
    />
    <span class="value" aria-hidden="true">${text}</span>
  </label>`;
}

export function Checkbox({ label, checked, onToggle }) {
  return html`<label class="checkbox"
    ><input type="checkbox" checked=${checked} onChange=${(event) => onToggle(event.target.checked)} />${label}</label
  >`;
}

/** A whole number from 0 to `max`. The input is uncontrolled, so that a render does not discard what is being typed. */
export function CountInput({ label, value, max, onCommit, ...properties }) {
  function commitValue({ target }) {
    const count = Math.min(max, Math.max(0, Math.round(target.valueAsNumber) || 0));
    target.value = count;
    onCommit(count);
  }
  function showValue(input) {
    if (!input || input.dataset.value === `${value}`) return;
    input.value = value;
    input.dataset.value = value;
  }
  return html`<label class="field count">
    <span>${label}</span>
    <input
      type="number"
      inputmode="numeric"
      min="0"
      max=${max}
      ref=${showValue}
      onChange=${commitValue}
      ...${properties}
    />
  </label>`;
}

/** Opens the browser's file picker, and calls `onChoose(files)` unless it is canceled. */
export function chooseFiles({ accept, multiple }, onChoose) {
  const input = document.querySelector("#file-input");
  Object.assign(input, {
    accept,
    multiple,
    value: "",
    onchange: () => input.files.length && onChoose([...input.files]),
  });
  input.click();
}
