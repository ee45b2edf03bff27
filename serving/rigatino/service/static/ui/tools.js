// The tool rail, and the bar with the current tool's options.

import { html } from "../vendor/preact.js";
import * as icons from "../vendor/icons.js";
import { fillMask } from "../actions/filling.js";
import { detectMask, findDetection, setExtension } from "../actions/masking.js";
import { clampBrushDiameter, computeExtension, getResult, NO_EXTENSION } from "../state/documents.js";
import { MAX_BRUSH_DIAMETER } from "../state/schema.js";
import { configureDocument, isEditable, updateSettings } from "../state/store.js";
import { Checkbox, CountInput, Icon, Segments, Select, Slider } from "./controls.js";

const MAX_EXTENSION = 20_000;
const BRUSH_SLIDER_STEPS = 200;
const ASPECT_RATIOS = [
  [1, 1],
  [4, 3],
  [3, 2],
  [16, 9],
  [3, 4],
  [2, 3],
  [9, 16],
];

export const TOOLS = {
  brush: {
    label: "Brush",
    key: "b",
    icon: icons.Brush,
    Options: BrushOptions,
    hint: "Paint over what to remove, then fill.",
  },
  eraser: {
    label: "Eraser",
    key: "e",
    icon: icons.Eraser,
    Options: BrushOptions,
    hint: "Erase parts of the mask or of the protection.",
  },
  box: { label: "Box", key: "r", icon: icons.SquareDashed, Options: ShapeOptions, hint: "Drag a rectangle." },
  lasso: { label: "Lasso", key: "l", icon: icons.Lasso, Options: ShapeOptions, hint: "Draw around an area." },
  select: {
    label: "Select",
    key: "s",
    icon: icons.MousePointerClick,
    Options: SelectOptions,
    hint: "Click an object, or drag a box around it.",
  },
  detect: {
    label: "Detect",
    key: "d",
    icon: icons.ScanSearch,
    Options: DetectOptions,
    hint: "Correct the result with the brush and the eraser.",
  },
  protect: {
    label: "Protect",
    key: "p",
    icon: icons.Shield,
    Options: BrushOptions,
    hint: "Protected pixels are never filled or copied from.",
  },
  extend: { label: "Extend", key: "x", icon: icons.Expand, Options: ExtendOptions, hint: "Or drag a side." },
  pan: {
    label: "Pan",
    key: "h",
    icon: icons.Hand,
    Options: () => null,
    hint: "Drag to move. Scroll or pinch to zoom.",
  },
};

export function ToolRail({ state }) {
  return html`<nav class="tools" aria-label="Tools">
    <div role="radiogroup" aria-label="Tool">
      ${Object.entries(TOOLS).map(
        ([tool, { label, key, icon }]) =>
          html`<label title=${`${label} (${key.toUpperCase()})`}>
            <input
              type="radio"
              name="tool"
              checked=${tool === state.settings.tool}
              onChange=${() => updateSettings({ tool })}
            />
            <${Icon} shape=${icon} />${label}
          </label>`,
      )}
    </div>
  </nav>`;
}

export function ToolOptions({ state: { settings, task }, doc }) {
  const { Options, hint } = TOOLS[settings.tool];
  return html`<section class="tool-options" aria-label="Tool options">
    <div class="options">
      <${Options} settings=${settings} doc=${doc} />
      <span class="hint">${hint}</span>
    </div>
    <button id="fill" class="primary" title="Enter" aria-disabled=${task !== null} onClick=${() => task || fillMask()}>
      Fill
    </button>
  </section>`;
}

function BrushOptions({ doc: { brushDiameter } }) {
  // The slider is logarithmic, so that small sizes are as easy to set as large ones.
  const position = Math.round((BRUSH_SLIDER_STEPS * Math.log(brushDiameter)) / Math.log(MAX_BRUSH_DIAMETER));
  function setPosition(newPosition) {
    const diameter = Math.round(MAX_BRUSH_DIAMETER ** (newPosition / BRUSH_SLIDER_STEPS));
    // An arrow key moves one step, which at the small end is less than a pixel.
    const isStuck = diameter === brushDiameter && Math.abs(newPosition - position) === 1;
    configureDocument({ brushDiameter: clampBrushDiameter(isStuck ? diameter + newPosition - position : diameter) });
  }
  return html`<${Slider}
    label="Size"
    text=${`${brushDiameter} px`}
    min="0"
    max=${BRUSH_SLIDER_STEPS}
    value=${position}
    onSlide=${setPosition}
  />`;
}

function ShapeOptions({ settings }) {
  const options = { mask: "Add", erase: "Subtract", protect: "Protect" };
  return html`<${Segments}
    label="Shape mode"
    options=${options}
    value=${settings.shapeMode}
    onSelect=${(shapeMode) => updateSettings({ shapeMode })}
  />`;
}

function SelectOptions({ settings }) {
  const options = { new: "New object", include: "Include", exclude: "Exclude" };
  return html`<${Segments}
    label="Click mode"
    options=${options}
    value=${settings.selectMode}
    onSelect=${(selectMode) => updateSettings({ selectMode })}
  />`;
}

function DetectOptions({ settings: { detectors, sensitivity }, doc }) {
  const hasDetection = findDetection(doc) >= 0;
  function toggleDetector(name, isChecked) {
    updateSettings({ detectors: isChecked ? [...detectors, name] : detectors.filter((other) => other !== name) });
  }
  return html` <${Checkbox}
      label="Defects"
      checked=${detectors.includes("defects")}
      onToggle=${(isChecked) => toggleDetector("defects", isChecked)}
    />
    <${Checkbox}
      label="Text"
      checked=${detectors.includes("text")}
      onToggle=${(isChecked) => toggleDetector("text", isChecked)}
    />
    <button onClick=${detectMask}>${hasDetection ? "Detect again" : "Detect"}</button>
    <${Slider}
      label="Sensitivity"
      text=${sensitivity.toFixed(2)}
      min="0"
      max="1"
      step="0.05"
      value=${sensitivity}
      onSlide=${(value) => updateSettings({ sensitivity: value })}
      onChange=${() => hasDetection && isEditable() && detectMask()}
    />`;
}

function ExtendOptions({ doc }) {
  const { extend } = doc.snapshot;
  const presets = new Map([["Original", NO_EXTENSION]]);
  for (const [width, height] of ASPECT_RATIOS) {
    presets.set(`${width}:${height}`, computeExtension(getResult(doc), width / height));
  }
  const current = [...presets.keys()].find((name) => `${presets.get(name)}` === `${extend}`) ?? "Custom";
  const options = [...new Set([...presets.keys(), current])].map((name) => [name, name]);
  return html` ${["Left", "Top", "Right", "Bottom"].map(
      (label, side) =>
        html`<${CountInput}
          label=${label}
          value=${extend[side]}
          max=${MAX_EXTENSION}
          disabled=${!isEditable()}
          onCommit=${(count) => setExtension(extend.with(side, count))}
        />`,
    )}
    <${Select}
      label="Ratio"
      options=${options}
      value=${current}
      onSelect=${(name) => setExtension(presets.get(name))}
    />`;
}
