// Zoom and pan, in CSS pixels: image point p is at p * scale + (x, y) in the viewport.

const MAX_SCALE = 64;
const MAX_FIT_SCALE = 4;
const MAX_REGION_SCALE = 8;
// This much of the image always stays inside the viewport.
const MIN_VISIBLE_PIXELS = 48;

class Camera extends EventTarget {
  scale = 1;
  x = 0;
  y = 0;
  width = 1;
  height = 1;
  #bounds = [0, 0, 1, 1];
  #margin = 0;
  #isFitted = true;

  /** Sets the content's box, and the fraction of the viewport to leave around it. A fitted view stays fitted. */
  setContent(bounds, margin) {
    if (`${bounds}` === `${this.#bounds}` && margin === this.#margin) return;
    [this.#bounds, this.#margin] = [bounds, margin];
    if (this.#isFitted) this.fitContent();
  }

  resize(width, height) {
    const [shiftX, shiftY] = [(width - this.width) / 2, (height - this.height) / 2];
    Object.assign(this, { width, height });
    if (this.#isFitted) this.fitContent();
    else this.pan(shiftX, shiftY);
  }

  fitContent() {
    this.#centerBox(this.#bounds, Math.min(MAX_FIT_SCALE, this.#getFitScale(this.#bounds, this.#margin)));
    this.#isFitted = true;
  }

  /** Centers a region, with enough of its surroundings to judge it. */
  showRegion(box) {
    const scale = Math.min(MAX_REGION_SCALE, this.#getFitScale(box, 0.3));
    this.#centerBox(box, Math.max(scale, Math.min(MAX_FIT_SCALE, this.#getFitScale(this.#bounds, this.#margin))));
  }

  /** Multiplies the scale, keeping the image point under the viewport point `[x, y]` where it is. */
  zoom(factor, [x, y] = [this.width / 2, this.height / 2]) {
    const minScale = Math.min(1, this.#getFitScale(this.#bounds, 0.35));
    const scale = Math.min(MAX_SCALE, Math.max(minScale, this.scale * factor));
    const ratio = scale / this.scale;
    this.#setTransform(scale, x - (x - this.x) * ratio, y - (y - this.y) * ratio);
  }

  showActualSize() {
    this.zoom(1 / this.scale);
  }

  pan(deltaX, deltaY) {
    this.#setTransform(this.scale, this.x + deltaX, this.y + deltaY);
  }

  toImagePoint([x, y]) {
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  /** Returns the view in device pixels. Its origin is a whole pixel, so that 100% zoom resamples nothing. */
  getDeviceView(pixelRatio) {
    const [x, y, width, height] = [this.x, this.y, this.width, this.height].map((value) =>
      Math.round(value * pixelRatio),
    );
    return { scale: Number((this.scale * pixelRatio).toPrecision(12)), x, y, width, height, pixelRatio };
  }

  #getFitScale([left, top, right, bottom], margin) {
    return (1 - 2 * margin) * Math.min(this.width / (right - left), this.height / (bottom - top));
  }

  #centerBox([left, top, right, bottom], scale) {
    this.#setTransform(scale, (this.width - (left + right) * scale) / 2, (this.height - (top + bottom) * scale) / 2);
  }

  #setTransform(scale, x, y) {
    const [left, top, right, bottom] = this.#bounds.map((edge) => edge * scale);
    this.scale = scale;
    this.x = Math.min(this.width - MIN_VISIBLE_PIXELS - left, Math.max(MIN_VISIBLE_PIXELS - right, x));
    this.y = Math.min(this.height - MIN_VISIBLE_PIXELS - top, Math.max(MIN_VISIBLE_PIXELS - bottom, y));
    this.#isFitted = false;
    this.dispatchEvent(new Event("change"));
  }
}

export const camera = new Camera();
