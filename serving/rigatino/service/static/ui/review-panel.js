// The side panel's review of the current result: overlays, the threshold, variants and the list of regions.

import { html, useEffect, useRef, useState } from "../vendor/preact.js";
import { Check, ChevronLeft, ChevronRight, Flag } from "../vendor/icons.js";
import { showIterations, stepVariant } from "../actions/filling.js";
import {
  rateRegion,
  redoRegion,
  selectRegion,
  stepFlaggedRegion,
  toggleAccepted,
  toggleReverted,
} from "../actions/reviewing.js";
import { formatCount, formatPercent } from "../formatting.js";
import { getResult } from "../state/documents.js";
import { listRegions, STATUS_LABELS } from "../state/regions.js";
import { configureDocument, isEditable, setState, updateSettings } from "../state/store.js";
import { getHeatmapColor, HEATMAP_GRADIENT, HEATMAP_MAX } from "../viewer/palettes.js";
import { Icon, IconButton, Select, Slider } from "./controls.js";

const PAGE_SIZE = 40;
const OVERLAYS = [
  ["none", "None"],
  ["outlines", "Outlines"],
  ["uncertainty", "Uncertainty"],
];
const COMPONENT_OVERLAYS = [
  ["aleatoric", "Aleatoric (last fill)"],
  ["epistemic", "Epistemic (last fill)"],
];
const RATINGS = [
  ["", "Not rated"],
  ["5", "5: convincing"],
  ["4", "4"],
  ["3", "3"],
  ["2", "2"],
  ["1", "1: wrong"],
];

export function ReviewSection({ state, doc }) {
  const result = getResult(doc);
  if (!result.uncertainty) {
    return html`<section aria-labelledby="review-heading">
      <h2 id="review-heading">Review</h2>
      <p class="hint">After a fill, this shows how far each filled region can be trusted.</p>
    </section>`;
  }
  const overlays = [...OVERLAYS, ...COMPONENT_OVERLAYS.filter(([name]) => result.maps?.[name])];
  const { overlay } = state.settings;
  const isMap = overlay === "uncertainty" || Boolean(result.maps?.[overlay]);
  function setThreshold(threshold) {
    configureDocument({ threshold });
    if (overlay === "none") updateSettings({ overlay: "outlines" });
  }

  return html`<section aria-labelledby="review-heading">
    <h2 id="review-heading">Review</h2>
    <${Select}
      label="Overlay"
      options=${overlays}
      value=${isMap || overlay === "none" ? overlay : "outlines"}
      onSelect=${(value) => updateSettings({ overlay: value })}
    />
    ${isMap && html`<${Legend} />`}
    <${Slider}
      label="Threshold"
      title="Flags regions whose expected error is above this, and stripes pixels whose uncertainty is"
      text=${formatPercent(doc.threshold)}
      min="0"
      max=${HEATMAP_MAX}
      step="0.001"
      value=${doc.threshold}
      onSlide=${setThreshold}
    />
    ${doc.snapshot.fills.length > 0 && html`<${RegionList} key=${doc.id} doc=${doc} selection=${state.selection} />`}
  </section>`;
}

function Legend() {
  return html`<div class="legend hint">
    <div style=${{ background: HEATMAP_GRADIENT }}></div>
    <p class="ends"><span>0</span><span>±${formatPercent(HEATMAP_MAX)} or more</span></p>
    <p>Nine in ten true values lie this close to the fill. Striped pixels are above the threshold.</p>
  </div>`;
}

export function ResultSection({ state, doc }) {
  const { variants, variantIndex } = doc.snapshot.fills.at(-1);
  const { seed, warnings } = variants[variantIndex];
  return html`<section aria-labelledby="result-heading">
    <h2 id="result-heading">Result</h2>
    <div class="field">
      <span>Last fill</span>
      <div class="variants">
        <${IconButton}
          icon=${ChevronLeft}
          label="Previous variant"
          disabled=${variantIndex === 0}
          onClick=${() => stepVariant(-1)}
        />
        <span role="status">Variant ${seed + 1}</span>
        <${IconButton} icon=${ChevronRight} label="Next variant" onClick=${() => stepVariant(1)} />
        <button class="quiet" onClick=${showIterations}>Iterations</button>
      </div>
    </div>
    <${Slider}
      label="Compare"
      title="Shows the original on the left"
      text=${`${Math.round(100 * state.splitFraction)}%`}
      min="0"
      max="1"
      step="0.01"
      value=${state.splitFraction}
      onSlide=${(splitFraction) => setState({ splitFraction })}
    />
    ${warnings.map((warning) => html`<p class="hint warning">${warning}</p>`)}
  </section>`;
}

function RegionList({ doc, selection }) {
  const [limit, setLimit] = useState(PAGE_SIZE);
  const regions = listRegions(doc);
  const flaggedCount = regions.filter(({ status }) => status === "flagged").length;
  const summary = `${flaggedCount} of ${formatCount(regions.length, "region")} to review`;
  const shownCount = Math.max(limit, regions.findIndex(({ key }) => key === selection?.key) + 1);
  return html` <div class="review-summary">
      <span id="flagged-count" role="status">${summary}</span>
      <button title="Next region to review (N)" disabled=${flaggedCount === 0} onClick=${() => stepFlaggedRegion(1)}>
        <${Icon} shape=${Flag} />Next
      </button>
    </div>
    <ol id="regions">
      ${regions
        .slice(0, shownCount)
        .map(
          (region) =>
            html`<${RegionRow} key=${region.key} region=${region} isSelected=${region.key === selection?.key} />`,
        )}
    </ol>
    ${
      regions.length > shownCount &&
      html`<button onClick=${() => setLimit(shownCount + PAGE_SIZE)}>Show more regions</button>`
    }`;
}

function RegionRow({ region, isSelected }) {
  const { status, uncertainty, styleConsistency, pixelCount, fillIndex, rating, isAccepted, isReverted } = region;
  const row = useRef(null);
  useEffect(() => {
    if (isSelected) row.current.scrollIntoView({ block: "nearest" });
  }, [isSelected]);
  const details = [`Fill ${fillIndex + 1}`, `${pixelCount.toLocaleString("en")} px`];
  if (!isReverted) details.push(`±${formatPercent(uncertainty)}`, `style ${styleConsistency.toFixed(2)}`);
  if (!isReverted && rating) details.push(`rated ${rating}`);
  const icon = { flagged: Flag, accepted: Check }[status];
  // aria-disabled, unlike disabled, keeps the keyboard focus on a button while its request runs.
  const bindAction = (action) => ({ "aria-disabled": !isEditable(), onClick: () => isEditable() && action(region) });

  return html`<li ref=${row} data-status=${status}>
    <button class="region" aria-expanded=${isSelected} onClick=${() => selectRegion(region)}>
      <span class="swatch" style=${{ background: isReverted ? "none" : `rgb(${getHeatmapColor(uncertainty)})` }}></span>
      <b title="Expected error">${isReverted ? "Original" : `Error ≈ ${formatPercent(region.reviewScore)}`}</b>
      <span class="status">${icon && html`<${Icon} shape=${icon} />`}${STATUS_LABELS[status]}</span>
      <span class="hint">${details.join(" · ")}</span>
    </button>
    ${
      isSelected &&
      html`<div class="decisions">
        <div class="buttons">
          <button title="A" aria-pressed=${isAccepted} disabled=${isReverted} ...${bindAction(toggleAccepted)}>
            Accept
          </button>
          <button title="Fill this region again with the next seed" ...${bindAction(redoRegion)}>Refill</button>
          <button
            title="Restore the pixels from before this fill"
            aria-pressed=${isReverted}
            ...${bindAction(toggleReverted)}
          >
            Revert
          </button>
        </div>
        <${Select}
          label="Rating"
          options=${RATINGS}
          value=${`${rating ?? ""}`}
          disabled=${isReverted || !isEditable()}
          onSelect=${(value) => rateRegion(region, Number(value) || null)}
        />
      </div>`
    }
  </li>`;
}
