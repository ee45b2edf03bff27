// The viewport, its controls, and notices.

import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { Eye, Flag, Minus, PanelRight, Plus, X } from "../vendor/icons.js";
import { dismissNotice } from "../actions/feedback.js";
import { openSample } from "../actions/files.js";
import { stepFlaggedRegion } from "../actions/reviewing.js";
import { listFlaggedRegions } from "../state/regions.js";
import { setState } from "../state/store.js";
import { camera } from "../viewer/camera.js";
import { Viewer } from "../viewer/viewer.js";
import { Icon, IconButton } from "./controls.js";
import { chooseDocuments, ICON_URL } from "./header.js";
import { ZOOM_STEP } from "./shortcuts.js";

export function Stage({ state, doc }) {
  return html`<main>
    <${Viewport} tool=${state.settings.tool} isHidden=${!doc} />
    ${doc ? html`<${ViewControls} state=${state} doc=${doc} />` : html`<${Welcome} />`}
    <div class="notices">
      <div role="status">${state.task && html`<${TaskProgress} task=${state.task} />`}</div>
      <div role="alert">${state.notice && html`<${Notice} notice=${state.notice} />`}</div>
    </div>
  </main>`;
}

function Viewport({ tool, isHidden }) {
  const element = useRef(null);
  useLayoutEffect(() => {
    new Viewer(element.current);
  }, []);
  return html`<div
    id="viewport"
    ref=${element}
    hidden=${isHidden}
    data-tool=${tool}
    tabindex="0"
    role="application"
    aria-label="Image"
    aria-describedby="keyboard-hint"
  >
    <canvas></canvas>
    <canvas></canvas>
    <div class="cursor"></div>
    <div class="readout"></div>
    <p id="keyboard-hint">Arrows move the cursor. Hold Space to use the tool. Enter fills. ? lists all keys.</p>
  </div>`;
}

function Welcome() {
  return html`<div class="welcome">
    <img src=${ICON_URL} alt="" />
    <h2>Remove objects, repair damage, and see what to trust</h2>
    <p class="hint">
      Drop or paste images or a project here: PNG, JPEG, WebP, TIFF, HEIC, AVIF or a multispectral TIFF.
    </p>
    <div class="buttons">
      <button class="primary" onClick=${chooseDocuments}>Open images…</button>
      <button onClick=${openSample}>Try the sample</button>
    </div>
    <p class="hint">Your work is kept in this browser until you clear it.</p>
  </div>`;
}

function ViewControls({ state: { isComparing, isPanelOpen }, doc }) {
  const flaggedCount = listFlaggedRegions(doc).length;
  const setComparing = (value) => () => setState({ isComparing: value });
  const setComparingByKey = (value) => (event) =>
    [" ", "Enter"].includes(event.key) && setState({ isComparing: value });
  return html` ${isComparing && html`<p class="badge">Original</p>`}
    <div class="view-controls">
      <${ZoomControls} />
      <${IconButton}
        icon=${Eye}
        label="Hold to see the original"
        shortcut="O"
        aria-pressed=${isComparing}
        onPointerDown=${setComparing(true)}
        onPointerUp=${setComparing(false)}
        onPointerLeave=${setComparing(false)}
        onBlur=${setComparing(false)}
        onKeyDown=${setComparingByKey(true)}
        onKeyUp=${setComparingByKey(false)}
        onContextMenu=${(event) => event.preventDefault()}
      />
      <span class="narrow-only">
        ${
          flaggedCount > 0 &&
          html`<button class="quiet flagged" aria-label=${`${flaggedCount} to review`} onClick=${reviewNextRegion}>
            <${Icon} shape=${Flag} />${flaggedCount}
          </button>`
        }
        <button
          class="quiet"
          aria-expanded=${isPanelOpen}
          aria-controls="panel"
          onClick=${() => setState({ isPanelOpen: !isPanelOpen })}
        >
          <${Icon} shape=${PanelRight} />Panel
        </button>
      </span>
    </div>`;
}

function reviewNextRegion() {
  setState({ isPanelOpen: true });
  stepFlaggedRegion(1);
}

function ZoomControls() {
  const [scale, setScale] = useState(camera.scale);
  useEffect(() => {
    const updateScale = () => setScale(camera.scale);
    updateScale();
    camera.addEventListener("change", updateScale);
    return () => camera.removeEventListener("change", updateScale);
  }, []);
  return html` <${IconButton} icon=${Minus} label="Zoom out" shortcut="-" onClick=${() => camera.zoom(1 / ZOOM_STEP)} />
    <button class="quiet zoom" title="Show at 100% (Z)" onClick=${() => camera.showActualSize()}>
      ${Math.round(100 * scale)}%
    </button>
    <${IconButton} icon=${Plus} label="Zoom in" shortcut="+" onClick=${() => camera.zoom(ZOOM_STEP)} />
    <button class="quiet" title="Fit the image (0)" onClick=${() => camera.fitContent()}>Fit</button>`;
}

function TaskProgress({ task: { label, progress, cancel } }) {
  // A progress element is indeterminate only while it has no value attribute.
  const bar =
    progress === null
      ? html`<progress key="indeterminate" aria-label=${label} />`
      : html`<progress aria-label=${label} value=${progress} />`;
  return html`<div id="task" class="notice">
    <span>${label}…</span>${bar}<button onClick=${cancel}>Cancel</button>
  </div>`;
}

function Notice({ notice: { text, isError, actions = [] } }) {
  return html`<div id="notice" class=${isError ? "notice error" : "notice"}>
    <p tabindex="0">${text}</p>
    <${IconButton} icon=${X} label="Dismiss" onClick=${dismissNotice} />
    ${
      actions.length > 0 &&
      html`<div class="buttons">
        ${actions.map(({ label, run }) => html`<button onClick=${() => run()}>${label}</button>`)}
      </div>`
    }
  </div>`;
}
