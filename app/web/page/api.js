// The server. Addresses are relative, so that the page also works under a proxy's prefix.

const BUSY = 429;
export const CLIP_S = 2;

export async function fetched(path, options) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is reelmill serve running?");
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // the server then asks for its token, and returns to this search
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server failed (${response.status}).`, { cause: response });
}

/** Asks again for as long as the server is too busy, and tells `onBusy` what to say meanwhile. */
export async function patiently(path, options, onBusy) {
  for (;;) {
    try {
      return await fetched(path, options);
    } catch (error) {
      if (error.cause?.status !== BUSY) throw error;
      options.signal?.throwIfAborted();
      onBusy("The server is busy with other videos. Trying again…");
      await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(error.cause.headers.get("retry-after")) || 2)));
    }
  }
}

export const withJson = (body) => ({ method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

export const get = (path, keys = {}, signal = null) => answer(`${path}?${new URLSearchParams(keys)}`, { signal });
export const post = (path, body, signal = null) => answer(path, { ...withJson(body), signal });

async function answer(path, options) {
  const value = await (await fetched(path, options)).json();
  options.signal?.throwIfAborted();
  return value;
}

/** Gives a function that aborts the signal it gave last, and gives a new one. So only the newest answer is shown. */
export function superseding() {
  let controller = null;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const videoPath = (hit) => `videos/${encodeURIComponent(hit.video_id)}`;
export const keyframeUrl = (hit) => `api/${videoPath(hit)}/keyframes/${hit.clip}`;
export const clipName = (hit) => `${hit.video_id}#${hit.clip}`;

export function clipNamed(name) {
  const [, video_id, clip = 0] = name.match(/^(.*?)(?:#(\d+))?$/s);
  return { video_id, clip: Number(clip) };
}
