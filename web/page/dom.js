// Elements are built from text nodes alone, so nothing that a user wrote can become markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Child | Child[] | (Child | Child[])[]} Children */
/** @typedef {Record<string, string | number | boolean | null | ((event: any) => unknown)>} Props */

const svgTags = new Set(["svg", "line", "circle", "text", "title", "g"]);
const handlers = ["onclick", "oninput", "onchange", "onsubmit"];

/**
 * @param {string} tag with its classes, as in "a.chip.small"
 * @param {Props} props
 * @param {Children[]} children
 * @returns {HTMLElement}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  /** @type {any} */
  const element = svgTags.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length > 0) element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(props)) {
    if (typeof value === "function") element[key] = value;
    else if (key === "style") element.style.cssText = value;
    else if (value !== false && value !== null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat(3).filter(isShown));
  return element;
}

/** @param {unknown} child */
function isShown(child) {
  return child !== false && child !== null && child !== undefined;
}

/**
 * Gives `parent` these children, but keeps the elements that it has, so that a live update moves
 * neither the focus nor a selection.
 * @param {Element} parent
 * @param {Children[]} children
 */
export function show(parent, ...children) {
  patchChildren(parent, h("div", {}, ...children));
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...old.childNodes]) if (!keys.has(keyOf(child))) child.remove();
  wanted.forEach((child, index) => {
    const present = old.childNodes[index];
    if (present && keyOf(present) === keyOf(child)) patch(present, child);
    else old.insertBefore(child, present || null);
  });
  while (old.childNodes.length > wanted.length) old.childNodes[wanted.length].remove();
}

/**
 * A button must never come to stand for another job under the user's finger.
 * @param {Node} node
 */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "";
}

/**
 * @param {any} old
 * @param {any} fresh
 */
function patch(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") /** @type {HTMLElement} */ (old).style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of handlers) Object.assign(old, { [name]: fresh[name] });
  patchChildren(old, fresh);
  if (old instanceof HTMLCanvasElement) {
    const context = /** @type {CanvasRenderingContext2D} */ (old.getContext("2d"));
    context.clearRect(0, 0, old.width, old.height);
    context.drawImage(fresh, 0, 0);
  }
  if (old instanceof HTMLInputElement && old !== document.activeElement)
    Object.assign(old, { value: fresh.value, checked: fresh.checked });
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
