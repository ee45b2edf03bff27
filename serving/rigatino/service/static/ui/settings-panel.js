// The side panel's sections for the next fill: the mask, the bands and the request's options.

import { html, useEffect } from "../vendor/preact.js";
import { loadModels } from "../actions/filling.js";
import { clearMask, clearProtection, invertMask, loadMaskFile } from "../actions/masking.js";
import { configureDocument, isEditable, updateSettings } from "../state/store.js";
import { Checkbox, chooseFiles, CountInput, Select, Slider } from "./controls.js";
import { IMAGE_TYPES } from "./header.js";

const MAX_MASK_MARGIN = 1000;
const DEFAULT_FIXED_MARGIN = 4;
const MODES = [
  ["refined", "Refined"],
  ["fast", "Fast"],
];
const PROPOSALS = [
  ["feedback", "Most likely fill"],
  ["diffusion", "Diffusion variants"],
];
const MARGINS = [
  ["auto", "Automatic"],
  ["0", "None (exact mask)"],
  ["fixed", "Fixed width"],
];
const FORMATS = [
  ["auto", "Automatic"],
  ["png", "PNG"],
  ["tiff", "TIFF"],
  ["jpeg", "JPEG"],
];

export function MaskSection({ doc }) {
  const hasMode = (mode) => doc.snapshot.operations.some((operation) => operation.mode === mode);
  const chooseMask = () => chooseFiles({ accept: IMAGE_TYPES, multiple: false }, ([file]) => loadMaskFile(file));
  return html`<section aria-labelledby="mask-heading">
    <h2 id="mask-heading">Mask</h2>
    <div class="buttons">
      <button disabled=${!isEditable()} onClick=${chooseMask}>Load mask…</button>
      <button disabled=${!isEditable()} onClick=${invertMask}>Invert</button>
      <button disabled=${!isEditable() || !hasMode("mask")} onClick=${clearMask}>Clear</button>
      ${
        hasMode("protect") &&
        html`<button disabled=${!isEditable()} onClick=${clearProtection}>Clear protection</button>`
      }
    </div>
  </section>`;
}

export function FillSection({ state: { settings, models }, doc }) {
  useEffect(() => {
    loadModels();
  }, [doc.id, doc.snapshot.fills]);
  const { model, mode, proposal, texture, growMask, format, isAutoFill } = settings;
  const modelLabels = new Map([
    ["auto", "Automatic"],
    ...(model === "auto" ? [] : [[model, `${model} (unavailable)`]]),
    ...models.map(({ name, calibrated }) => [name, calibrated ? name : `${name} (not calibrated)`]),
  ]);
  const hasFixedMargin = typeof growMask === "number";
  const setMargin = (margin) => updateSettings({ growMask: margin === "fixed" ? DEFAULT_FIXED_MARGIN : margin });
  const bindSetting = (name) => (value) => updateSettings({ [name]: value });

  return html`<section aria-labelledby="fill-heading">
    <h2 id="fill-heading">Next fill</h2>
    <${Select} label="Model" options=${[...modelLabels]} value=${model} onSelect=${bindSetting("model")} />
    <details>
      <summary>More options</summary>
      <${Select} label="Mode" options=${MODES} value=${mode} onSelect=${bindSetting("mode")} />
      <${Select} label="Proposal" options=${PROPOSALS} value=${proposal} onSelect=${bindSetting("proposal")} />
      <${Select}
        label="Mask margin"
        options=${MARGINS}
        value=${hasFixedMargin ? "fixed" : growMask}
        onSelect=${setMargin}
      />
      ${
        hasFixedMargin &&
        html`<${CountInput}
          label="Margin (px)"
          value=${growMask}
          max=${MAX_MASK_MARGIN}
          onCommit=${bindSetting("growMask")}
        />`
      }
      ${
        !doc.source.bands &&
        html`<${Select} label="Format" options=${FORMATS} value=${format} onSelect=${bindSetting("format")} />`
      }
      <${Slider}
        label="Texture"
        text=${texture.toFixed(1)}
        min="0"
        max="1"
        step="0.1"
        value=${texture}
        onSlide=${bindSetting("texture")}
      />
      <${Checkbox} label="Fill after each stroke" checked=${isAutoFill} onToggle=${bindSetting("isAutoFill")} />
    </details>
  </section>`;
}

export function BandSection({ doc: { source, displayBands, damagedBands } }) {
  const options = source.bands.map((band, index) => [index, describeBand(band, index)]);
  const isColor = displayBands.length === 3;
  const channelLabels = isColor ? ["Red", "Green", "Blue"] : ["Gray"];
  const setColor = (isChecked) =>
    configureDocument({
      displayBands: isChecked ? [2, 1, 0].map((index) => index % options.length) : [displayBands[0]],
    });
  function setDamaged(band, isChecked) {
    configureDocument({
      damagedBands: [...source.bands.keys()].filter((index) =>
        index === band ? isChecked : damagedBands.includes(index),
      ),
    });
  }

  return html`<section aria-labelledby="bands-heading">
    <h2 id="bands-heading">Bands</h2>
    <${Checkbox} label="Show three bands as color" checked=${isColor} onToggle=${setColor} />
    ${channelLabels.map(
      (label, channel) =>
        html`<${Select}
          label=${label}
          options=${options}
          value=${displayBands[channel]}
          onSelect=${(band) => configureDocument({ displayBands: displayBands.with(channel, Number(band)) })}
        />`,
    )}
    <fieldset class="bands">
      <legend>Damaged bands. The others stay unchanged and guide the fill.</legend>
      ${options.map(
        ([band, label]) =>
          html`<${Checkbox}
            label=${label}
            checked=${damagedBands.includes(band)}
            onToggle=${(isChecked) => setDamaged(band, isChecked)}
          />`,
      )}
    </fieldset>
    <div class="buttons">
      <button onClick=${() => configureDocument({ damagedBands: [...source.bands.keys()] })}>All bands</button>
      <button onClick=${() => configureDocument({ damagedBands: [] })}>No bands</button>
    </div>
  </section>`;
}

function describeBand({ name, wavelength }, index) {
  const details = [name, wavelength === null ? null : `${wavelength} nm`].filter(Boolean);
  return details.length ? `${index}: ${details.join(", ")}` : `Band ${index}`;
}
