// Building and updating elements. Text reaches the page only here, and only as text nodes.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

/**
 * `onclick` and its kin are listeners, `style` is an object, and `key` names an element for `patch`.
 * An attribute that is `false`, null or undefined is left out, so write ARIA's booleans as strings.
 * @typedef {{[name: string]: unknown, key?: string | number, style?: Record<string, string>}
 *   & {[Type in keyof HTMLElementEventMap as `on${Type}`]?: (event: HTMLElementEventMap[Type]) => unknown}} Attributes
 */

/** @type {WeakMap<Element, Map<string, (event: Event) => unknown>>} */
const listeners = new WeakMap();
/** @type {WeakMap<Node, string>} */
const keys = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes `parent` hold these children, changing only what differs, so that focus, selection and scrolling stay.
 * An element that is already there may stand in for a new one: keep no reference to a new one.
 * @param {Element} parent
 * @param {Children} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const spare = groupByIdentity(parent.childNodes);
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const [index, node] of wanted.entries()) {
    const old = kept[index];
    if (old) update(old, node);
    // Moving an element would blur it, so the others move around the one that has the focus.
    if (old && (old === next || old.contains(document.activeElement))) next = old.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
function fill(element, { key, style = {}, ...attributes }, children) {
  if (key !== undefined) keys.set(element, String(key));
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  const own = new Map();
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (name.startsWith("on")) own.set(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  listen(element, own);
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @param {Element} element
 * @param {Map<string, (event: Event) => unknown>} wanted
 */
function listen(element, wanted) {
  for (const [type, listener] of listeners.get(element) ?? []) element.removeEventListener(type, listener);
  for (const [type, listener] of wanted) element.addEventListener(type, listener);
  listeners.set(element, wanted);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${keys.get(node) ?? ""}`;
}

/** @param {Iterable<ChildNode>} children */
function groupByIdentity(children) {
  /** @type {Map<string, ChildNode[]>} */
  const groups = new Map();
  for (const child of children) {
    const group = groups.get(identity(child));
    if (group) group.push(child);
    else groups.set(identity(child), [child]);
  }
  return groups;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old === fresh) return;
  if (!(isElement(old) && isElement(fresh))) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The Content-Security-Policy refuses the attribute, and allows the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  listen(old, listeners.get(fresh) ?? new Map());
  patch(old, [...fresh.childNodes]);
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
