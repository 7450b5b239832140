// Builds elements. A string child is always text, so no value can become markup.

/** `properties` are attributes, or listeners if they are functions. A tag may end in `.classes`. */
export function el(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  return built(document.createElement(name), classes, properties, children);
}

export function svg(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  return built(document.createElementNS("http://www.w3.org/2000/svg", name), classes, properties, children);
}

function built(node, classes, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (isShown(value)) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, children);
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

/** Replaces the children. Lists are flattened; null, undefined and false are left out. */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity).filter(isShown)) node.append(child);
  return node;
}

/** Like `fill`, but changes only what differs, so that polling keeps focus and scrolling. Not for listeners. */
export function refill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("href");
  patch(node, children.flat(Infinity).filter(isShown));
  if (focused) node.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

function patch(node, fresh) {
  const olds = [...node.childNodes];
  for (const extra of olds.slice(fresh.length)) extra.remove();
  fresh.forEach((child, at) => {
    const old = olds[at];
    if (!old) node.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}
