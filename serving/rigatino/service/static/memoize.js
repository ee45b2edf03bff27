/**
 * Caches the promises of an async function, keeping the `capacity` most recently used.
 * A rejected promise is evicted, so the next call tries again.
 */
export function memoizeAsync(load, getKey, capacity) {
  const promises = new Map();
  return (...parameters) => {
    const key = getKey(...parameters);
    let promise = promises.get(key);
    if (!promise) {
      promise = load(...parameters);
      promise.catch(() => promises.delete(key));
    }
    setMostRecent(promises, key, promise, capacity);
    return promise;
  };
}

/** Sets an entry of a Map that is used as an LRU cache, and evicts the oldest entry above `capacity`. */
export function setMostRecent(cache, key, value, capacity) {
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > capacity) cache.delete(cache.keys().next().value);
}
