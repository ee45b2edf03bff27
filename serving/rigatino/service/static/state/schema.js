// The stored format of documents and settings, in browser storage and in project files.
// Renaming a key here breaks stored work: raise FORMAT_VERSION and add a migration.

import * as v from "../vendor/valibot.js";

export const FORMAT_VERSION = 1;
export const DEFAULT_THRESHOLD = 0.1;
export const MAX_BRUSH_DIAMETER = 1000;

export const DEFAULT_SETTINGS = {
  tool: "brush",
  shapeMode: "mask",
  selectMode: "new",
  detectors: ["defects"],
  sensitivity: 0.5,
  isAutoFill: false,
  model: "auto",
  mode: "refined",
  proposal: "feedback",
  texture: 1,
  growMask: "auto",
  format: "auto",
  overlay: "outlines",
};

const createRange = (min, max) => v.pipe(v.number(), v.minValue(min), v.maxValue(max));
const File = v.instance(Blob);
const Count = v.pipe(v.number(), v.integer(), v.minValue(0));
const Side = v.pipe(Count, v.minValue(1), v.maxValue(2 ** 24));
const Coordinate = createRange(-(2 ** 25), 2 ** 25);
const Point = v.strictTuple([Coordinate, Coordinate]);
const Sides = v.strictTuple([Count, Count, Count, Count]); // left, top, right, bottom

const OPERATION_ENTRIES = { mode: v.picklist(["mask", "erase", "protect"]), offset: v.optional(Point) };
const Points = v.pipe(v.array(Point), v.minLength(1));
const Prompt = v.object({ points: v.array(Point), excludedPoints: v.array(Point), box: v.nullable(Sides) });

/** One change to the painted mask. Replaying a list of them gives the mask at full resolution. */
const Operation = v.variant("type", [
  v.object({
    type: v.literal("stroke"),
    points: Points,
    diameter: createRange(1, MAX_BRUSH_DIAMETER),
    ...OPERATION_ENTRIES,
  }),
  v.object({ type: v.literal("polygon"), points: Points, ...OPERATION_ENTRIES }),
  v.object({ type: v.literal("inversion"), ...OPERATION_ENTRIES }),
  v.object({ type: v.picklist(["file", "detection"]), mask: File, ...OPERATION_ENTRIES }),
  v.object({ type: v.literal("selection"), mask: File, prompt: Prompt, ...OPERATION_ENTRIES }),
]);

/** A region of a response, and the reviewer's decisions about it. */
const Region = v.object({
  box: Sides,
  pixelCount: Count,
  uncertainty: v.number(),
  styleConsistency: v.number(),
  reviewScore: v.number(),
  seed: Count,
  isAccepted: v.boolean(),
  isReverted: v.boolean(),
  rating: v.nullable(v.picklist([1, 2, 3, 4, 5])),
});

/** The result of one seed. `replacedKeys` are the regions of earlier fills that have no pixel left in it. */
const Variant = v.object({
  seed: Count,
  createdAt: v.string(),
  modelVersion: v.string(),
  warnings: v.array(v.string()),
  width: Side,
  height: Side,
  image: File,
  uncertainty: File,
  maps: v.pipe(
    v.record(v.string(), File),
    v.check((maps) => "mask" in maps),
  ),
  regions: v.array(Region),
  replacedKeys: v.array(v.string()),
});

/** One fill: what was painted, the request's fields, and its results. Its input is the previous fill's result. */
const Fill = v.pipe(
  v.object({
    operations: v.array(Operation),
    extend: Sides,
    mask: v.nullable(File),
    protect: v.nullable(File),
    options: v.record(v.string(), v.string()),
    variants: v.array(Variant),
    variantIndex: Count,
  }),
  v.check((fill) => fill.variantIndex < fill.variants.length),
);

/** One undo step: the completed fills, and the mask and extension of the next one. */
const Snapshot = v.object({ fills: v.array(Fill), operations: v.array(Operation), extend: Sides });

export const Document = v.object({
  name: v.string(),
  source: v.object({
    image: File,
    uncertainty: v.nullable(File),
    width: Side,
    height: Side,
    bands: v.nullable(v.array(v.object({ name: v.nullable(v.string()), wavelength: v.nullable(v.number()) }))),
  }),
  threshold: createRange(0, 1),
  brushDiameter: createRange(1, MAX_BRUSH_DIAMETER),
  displayBands: v.array(Count),
  damagedBands: v.array(Count),
  snapshot: Snapshot,
});
