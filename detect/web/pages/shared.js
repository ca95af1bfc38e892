// What both pages need. Users' text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The response, or an error with the server's message and the status (0 if it wasn't reached). */
export async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw Object.assign(new Error("the server can't be reached"), { status: 0 });
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = Array.isArray(detail) ? detail[0].msg : (detail ?? response.statusText);
  throw Object.assign(new Error(message), { status: response.status });
}

export const json = async (address, options) => (await request(address, options)).json();

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
