// Builds elements. A string only ever becomes a text node or an attribute's value.

const present = (children) => children.flat(Infinity).filter((c) => c !== undefined && c !== null && c !== false && c !== '');

/**
 * Makes an element: h('a.button.primary', {href, onclick}, 'Text'). The attributes
 * are optional; `vars` among them sets CSS custom properties.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const el = document.createElement(tag);
  el.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith('on')) el.addEventListener(name.slice(2), value);
    else if (name === 'vars') Object.entries(value).forEach(([k, v]) => el.style.setProperty(`--${k}`, v));
    else el.setAttribute(name, value === true ? '' : value);
  }
  el.append(...present(children));
  return el;
}

/** Replaces an element's children. Those with a data-key keep their focus, and stay open or shut. */
export function fill(el, ...children) {
  const keyed = () => [...el.querySelectorAll('[data-key]')];
  const before = new Map(keyed().map((k) => [k.dataset.key, { open: k.open, focused: k === document.activeElement }]));
  el.replaceChildren(...present(children));
  for (const k of keyed()) {
    const was = before.get(k.dataset.key);
    if (was?.open !== undefined) k.open = was.open;
    if (was?.focused) k.focus({ preventScroll: true });
  }
}

let ids = 0;

/** Returns an ID that no other element has. */
export const newId = () => `id-${++ids}`;

/** Renders a description from the API, in which backticks mark code. */
export const prose = (text = '') => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));
