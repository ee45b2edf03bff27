// Turns mouse, pen, touch and keyboard events on the viewport into gestures, panning and zooming.
// Positions are [x, y] in CSS pixels of the viewport.

import { camera } from "./camera.js";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CURSOR_STEP = 10;
const PAN_STEP = 60;
const WHEEL_LINE_PIXELS = 30;
// Browsers report a trackpad pinch as a wheel event with ctrlKey and small deltas.
const ZOOM_PER_WHEEL_PIXEL = { wheel: 0.002, pinch: 0.01 };

/** `viewer` has beginGesture(position, event) -> boolean, moveCursor(position), endGesture() and cancelGesture(). */
export function bindInput(element, viewer) {
  const keyboard = { position: null, isSpaceHeld: false };
  bindPointers(element, viewer, keyboard);
  bindKeyboard(element, viewer, keyboard);
}

function bindPointers(element, viewer, keyboard) {
  const pointers = new Map();
  let isPanning = false;

  function getPosition({ clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  function measurePointers() {
    const [first, second = first] = pointers.values();
    const center = [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2];
    return { center, distance: Math.hypot(first[0] - second[0], first[1] - second[1]) };
  }

  element.addEventListener("pointerdown", (event) => {
    // Keeps the middle button from starting autoscroll, and marks the focus as not from the keyboard.
    event.preventDefault();
    element.focus({ preventScroll: true, focusVisible: false });
    element.setPointerCapture(event.pointerId);
    keyboard.position = null;
    pointers.set(event.pointerId, getPosition(event));
    // A second finger turns the stroke that the first one began into a pinch.
    viewer.cancelGesture();
    isPanning =
      pointers.size > 1 ||
      event.button !== 0 ||
      keyboard.isSpaceHeld ||
      !viewer.beginGesture(getPosition(event), event);
  });

  element.addEventListener("pointermove", (event) => {
    keyboard.position = null;
    if (isPanning && pointers.has(event.pointerId)) {
      const before = measurePointers();
      pointers.set(event.pointerId, getPosition(event));
      const after = measurePointers();
      camera.pan(after.center[0] - before.center[0], after.center[1] - before.center[1]);
      if (before.distance && after.distance) camera.zoom(after.distance / before.distance, after.center);
    } else if (pointers.has(event.pointerId)) {
      pointers.set(event.pointerId, getPosition(event));
    }
    const samples = event.getCoalescedEvents?.() ?? [];
    for (const sample of samples.length ? samples : [event]) viewer.moveCursor(getPosition(sample));
  });

  element.addEventListener("pointerup", (event) => {
    pointers.delete(event.pointerId);
    viewer.endGesture();
  });

  element.addEventListener("pointercancel", (event) => {
    pointers.delete(event.pointerId);
    viewer.cancelGesture();
  });

  element.addEventListener("pointerleave", () => viewer.moveCursor(keyboard.position));
  element.addEventListener("contextmenu", (event) => event.preventDefault());

  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * WHEEL_LINE_PIXELS;
      const isPinch = event.ctrlKey && Math.abs(pixels) < 50;
      camera.zoom(Math.exp(-pixels * ZOOM_PER_WHEEL_PIXEL[isPinch ? "pinch" : "wheel"]), getPosition(event));
    },
    { passive: false },
  );
}

/** Arrows move a cursor and Space is its button. While the mouse has the cursor, Space makes a drag pan instead. */
function bindKeyboard(element, viewer, keyboard) {
  function moveCursor([deltaX, deltaY]) {
    const [x, y] = keyboard.position ?? [camera.width / 2, camera.height / 2];
    keyboard.position = [
      Math.min(camera.width, Math.max(0, x + deltaX)),
      Math.min(camera.height, Math.max(0, y + deltaY)),
    ];
    viewer.moveCursor(keyboard.position);
  }

  element.addEventListener("focus", () => {
    if (element.matches(":focus-visible")) moveCursor([0, 0]);
  });

  element.addEventListener("blur", () => {
    keyboard.isSpaceHeld = false;
    viewer.cancelGesture();
    viewer.moveCursor(null);
  });

  element.addEventListener("keydown", (event) => {
    const direction = ARROW_DIRECTIONS[event.key];
    if (direction && event.shiftKey) {
      camera.pan(-direction[0] * PAN_STEP, -direction[1] * PAN_STEP);
    } else if (direction) {
      moveCursor(direction.map((sign) => sign * (event.altKey ? 1 : CURSOR_STEP)));
    } else if (event.key === " ") {
      if (!keyboard.isSpaceHeld && keyboard.position) viewer.beginGesture(keyboard.position, event);
      keyboard.isSpaceHeld = true;
    } else {
      if (event.key === "Escape") viewer.cancelGesture();
      return;
    }
    event.preventDefault();
  });

  element.addEventListener("keyup", (event) => {
    if (event.key !== " ") return;
    keyboard.isSpaceHeld = false;
    if (keyboard.position) viewer.endGesture();
  });
}
