// Keeps the viewport's canvases in step with the store. Painting redraws only the upper canvas.

import { showError } from "../actions/feedback.js";
import { formatPercent } from "../formatting.js";
import { UINT16_MAX } from "../raster/review.js";
import { getOriginOffset } from "../state/documents.js";
import { getDocument, getState, isEditable, subscribe } from "../state/store.js";
import { camera } from "./camera.js";
import { getExtendedBounds, isStrokeTool, startGesture } from "./gestures.js";
import { bindInput } from "./input.js";
import * as layers from "./layers.js";
import { loadScene } from "./scene.js";

// Fractions of the viewport around the fitted image. The extend tool needs room to drag into.
const FIT_MARGIN = 0.03;
const EXTEND_MARGIN = 0.18;

export class Viewer {
  #element;
  #imageContext;
  #maskContext;
  #cursor;
  #readout;
  #requested = {};
  #scene = null;
  #gesture = null;
  #cursorPosition = null;
  #staleCanvases = new Set();
  #isFramePending = false;

  constructor(element) {
    this.#element = element;
    [this.#imageContext, this.#maskContext] = [...element.querySelectorAll("canvas")].map((canvas) =>
      canvas.getContext("2d"),
    );
    this.#cursor = element.querySelector(".cursor");
    this.#readout = element.querySelector(".readout");
    bindInput(element, this);
    subscribe((state, previous) => this.#handleState(state, previous));
    camera.addEventListener("change", () => {
      element.dataset.transform = [camera.scale, camera.x, camera.y];
      this.#requestFrame("image", "mask");
    });
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width && contentRect.height) camera.resize(contentRect.width, contentRect.height);
    }).observe(element);
    this.#updateScene();
  }

  /** Returns false if nothing began, because the tool only pans or the document cannot be edited now. */
  beginGesture(position, event) {
    const doc = getDocument();
    const isCurrent = doc && this.#scene?.doc.snapshot === doc.snapshot;
    if (!isCurrent || !isEditable()) return false;
    this.#gesture = startGesture(
      { doc, mask: this.#scene.mask },
      getState().settings,
      camera.toImagePoint(position),
      event,
    );
    this.moveCursor(position);
    return this.#gesture !== null;
  }

  /** `position` is null when the cursor has left the viewport. */
  moveCursor(position) {
    this.#cursorPosition = position;
    if (position && this.#gesture) {
      this.#gesture.move(camera.toImagePoint(position));
      this.#requestFrame();
    } else {
      this.#drawCursor();
    }
  }

  endGesture() {
    const gesture = this.#gesture;
    this.cancelGesture();
    gesture?.finish();
  }

  cancelGesture() {
    if (!this.#gesture) return;
    this.#gesture = null;
    this.#requestFrame("mask");
  }

  #handleState(state, previous) {
    if (getDocument() !== this.#requested.doc || state.settings.overlay !== this.#requested.overlay)
      this.#updateScene();
    if (state.selection && state.selection !== previous.selection) {
      const region = this.#scene?.regions.find(({ key }) => key === state.selection.key);
      if (region) camera.showRegion(region.box);
    }
    if (state.settings.tool !== previous.settings.tool) {
      this.#updateCamera();
      this.#requestFrame("mask");
    }
    if (["selection", "isComparing", "splitFraction"].some((key) => state[key] !== previous[key]))
      this.#requestFrame("image", "mask");
  }

  async #updateScene() {
    const requested = { doc: getDocument(), overlay: getState().settings.overlay };
    if (requested.doc?.snapshot !== this.#requested.doc?.snapshot) this.cancelGesture();
    this.#requested = requested;
    // Until it is loaded, the previous scene of the same document stays on screen.
    if (requested.doc?.id !== this.#scene?.doc.id) this.#setScene(null);
    this.#element.ariaBusy = "true";
    try {
      const scene = requested.doc && (await loadScene(requested.doc, requested.overlay));
      if (this.#requested === requested) this.#setScene(scene);
    } catch (error) {
      if (this.#requested !== requested) return;
      // The previous scene would contradict the state that downloads come from.
      this.#setScene(null);
      showError(error, () => this.#updateScene());
    } finally {
      if (this.#requested === requested) this.#element.ariaBusy = "false";
    }
  }

  #setScene(scene) {
    const previous = this.#scene;
    this.#scene = scene;
    this.#updateCamera();
    if (scene && !previous) camera.fitContent();
    const listInputs = (entry) => [entry?.image, entry?.overlay, entry?.doc.threshold, entry?.doc.snapshot.fills];
    const previousInputs = listInputs(previous);
    if (listInputs(scene).some((input, index) => input !== previousInputs[index])) this.#requestFrame("image");
    this.#requestFrame("mask");
  }

  #updateCamera() {
    if (!this.#scene) return;
    const margin = getState().settings.tool === "extend" ? EXTEND_MARGIN : FIT_MARGIN;
    camera.setContent(getExtendedBounds(this.#scene.image, this.#scene.doc.snapshot.extend), margin);
  }

  /** Redraws the named canvases in the next frame. During a stroke, the rest of the mask is left as it is. */
  #requestFrame(...canvasNames) {
    for (const name of canvasNames) this.#staleCanvases.add(name);
    if (this.#isFramePending) return;
    this.#isFramePending = true;
    requestAnimationFrame(() => {
      this.#isFramePending = false;
      this.#drawFrame(camera.getDeviceView(devicePixelRatio));
      this.#staleCanvases.clear();
    });
  }

  #drawFrame(view) {
    if (this.#staleCanvases.has("image")) this.#drawImageCanvas(clearCanvas(this.#imageContext, view), view);
    const changedBox = this.#gesture?.takeChangedBox?.();
    this.#maskContext.save();
    if (changedBox && !this.#staleCanvases.has("mask")) layers.clipToBox(this.#maskContext, view, changedBox);
    this.#drawMaskCanvas(clearCanvas(this.#maskContext, view), view);
    this.#maskContext.restore();
    this.#drawCursor();
  }

  #drawImageCanvas(context, view) {
    if (!this.#scene) return;
    const { doc, overlay, original, image, heatmap, unaccepted, regions } = this.#scene;
    const { isComparing, splitFraction, selection } = getState();
    layers.drawCheckerboard(context, view, image);
    layers.drawImage(context, view, image);
    if (heatmap) {
      layers.drawHeatmap(context, view, heatmap);
      layers.drawStripes(context, view, unaccepted, doc.threshold);
    }
    if (overlay !== "none") layers.drawRegionMarkers(context, view, regions, selection?.key);

    const splitX = isComparing ? view.width : Math.round(splitFraction * view.width);
    if (splitX === 0) return;
    context.save();
    context.beginPath();
    context.rect(0, 0, splitX, view.height);
    context.clip();
    context.clearRect(0, 0, splitX, view.height);
    layers.drawCheckerboard(context, view, image);
    layers.drawImage(context, view, original, getOriginOffset(doc.snapshot.fills));
    context.restore();
    context.fillStyle = "#fff";
    context.fillRect(splitX, 0, view.pixelRatio, view.height);
  }

  #drawMaskCanvas(context, view) {
    const { isComparing, settings } = getState();
    if (!this.#scene || isComparing) return;
    const { doc, image, mask } = this.#scene;
    const { operations, extend } = doc.snapshot;
    layers.drawMask(context, view, this.#gesture?.mask ?? mask);
    if (settings.tool === "extend" || extend.some(Boolean)) {
      layers.drawExtension(
        context,
        view,
        image,
        getExtendedBounds(image, this.#gesture?.extend ?? extend),
        settings.tool === "extend",
      );
    }
    const selection = operations.findLast(({ type }) => type === "selection");
    if (settings.tool === "select" && selection) layers.drawPrompt(context, view, selection.prompt);
    if (this.#gesture?.outline) layers.drawOutline(context, view, this.#gesture.outline);
  }

  #drawCursor() {
    const position = this.#scene ? this.#cursorPosition : null;
    this.#cursor.hidden = !position;
    const value = position && this.#scene.heatmap?.getValue(...camera.toImagePoint(position).map(Math.floor));
    this.#readout.hidden = !value;
    if (value) this.#readout.textContent = describeUncertainty(value / UINT16_MAX);
    if (!position) return;
    const diameter = isStrokeTool(getState().settings.tool) ? this.#scene.doc.brushDiameter * camera.scale : 0;
    this.#cursor.style.setProperty("--diameter", `${diameter}px`);
    this.#cursor.style.translate = `${position[0]}px ${position[1]}px`;
  }
}

function describeUncertainty(fraction) {
  return `±${formatPercent(fraction)}, or ±${Math.round(255 * fraction)} of 255 levels`;
}

function clearCanvas(context, { width, height }) {
  if (context.canvas.width !== width || context.canvas.height !== height)
    Object.assign(context.canvas, { width, height });
  context.clearRect(0, 0, width, height);
  return context;
}
