export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const removeSuffix = (fileName) => fileName.replace(/\.[^.]*$/, "");
