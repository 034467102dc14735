// What several views are built of.
import { h } from "./dom.js";
import { number, shortId } from "./format.js";

/** @typedef {import("./dom.js").Children} Children */

/** @type {Record<string, string>} */
export const holderNames = {
  owner: "Owner", guests: "Guests", jobs: "Jobs", idle: "Idle", closed: "Closed", down: "Down",
};

/** @type {Record<string, string>} */
export const stateNames = {
  R: "Running", S: "Stopped", Q: "Queued", H: "Held", W: "Waiting", E: "Exiting", C: "Finished",
};

/**
 * @param {string} section
 * @param {string} name
 */
export function address(section, name) {
  return `#/${section}/${encodeURIComponent(name)}`;
}

/** @param {string} id */
export function jobLink(id) {
  return h("a", { href: address("jobs", id) }, shortId(id));
}

/** @param {string} name */
export function hostLink(name) {
  return h("a", { href: address("hosts", name) }, name);
}

/** @param {Children[]} items */
export function withCommas(items) {
  return h("span", {}, ...items.flatMap((item, index) => (index === 0 ? [item] : [", ", item])));
}

/**
 * @param {string} tone a class of style.css
 * @param {string} text
 */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, {}, text);
}

/**
 * @param {string} title
 * @param {Children[]} beside
 */
export function heading(title, ...beside) {
  return h("div.heading", {}, h("h1", {}, title), ...beside);
}

/**
 * @param {string | Children[]} title
 * @param {Children[]} children
 */
export function card(title, ...children) {
  const [name, ...beside] = typeof title === "string" ? [title] : title;
  return h("section.card", { "data-key": String(name) },
    name !== "" && h("div.heading", {}, h("h2", {}, name), ...beside), ...children);
}

/**
 * @param {string} text
 * @param {string} command that would change it
 */
export function empty(text, command = "") {
  return h("div.empty", { "data-key": "empty" }, h("p", {}, text), command !== "" && h("code", {}, command));
}

/**
 * @param {string} label
 * @param {Children} value
 * @param {Children[]} below
 */
export function figure(label, value, ...below) {
  return h("div.figure", {}, h("div.label", {}, label), h("div.value", {}, value), ...below);
}

/** @param {[string, Children][]} pairs those without a value are left out */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl", {}, given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {[string, string, number][]} shares each a tone, a name and an amount */
export function legend(shares) {
  return h("ul.legend", {}, shares.filter(([, , amount]) => amount > 0).map(([tone, name, amount]) =>
    h("li", {}, h(`i.${tone}`), `${number(amount)} ${name}`)));
}

/** @param {[string, string, number][]} shares */
export function bar(shares) {
  const parts = shares.map(([tone, , amount]) => amount > 0 && h(`i.${tone}`, { style: `flex: ${amount}` }));
  return [h("div.bar", { "aria-hidden": "true" }, parts), legend(shares)];
}

/** @param {Counts} cpus */
export function cpuBar(cpus) {
  return bar([["owner", "owners'", cpus.owner], ["guests", "guests'", cpus.guests],
    ["jobs", "other jobs'", cpus.jobs], ["idle", "free", cpus.free],
    ["down", "unavailable", cpus.unavailable]]);
}

/** @param {Counts} gpus */
export function gpuBar(gpus) {
  return bar([["jobs", "in use", gpus.busy], ["idle", "free", gpus.free],
    ["down", "unavailable", gpus.unavailable]]);
}

/**
 * On a phone each row becomes a block, with the columns' names beside its cells.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf
 * @param {[string, (row: Row) => Children, string?][]} columns each a name, its cell, and a class
 */
export function table(rows, keyOf, columns) {
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([name, , kind = ""]) =>
      h(`th.${kind}`, { scope: "col" }, h(kind === "actions" ? "span.unseen" : "span", {}, name))))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf(row) },
      columns.map(([name, cell, kind = ""]) =>
        h(`td.${kind}`, { "data-label": name }, h("div", {}, cell(row))))))));
}

/**
 * The address of this view with other parameters, from its first page on.
 * @param {Place} place
 * @param {Record<string, string>} changes
 */
export function withQuery(place, changes) {
  const query = new URLSearchParams(place.query);
  query.delete("cursor");
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") query.delete(name);
    else query.set(name, value);
  }
  return `#/${place.section}${query.toString() === "" ? "" : "?"}${query}`;
}

/**
 * @param {Place} place
 * @param {string} name of the parameter
 * @param {[string, string][]} choices each a value and its name
 */
export function chips(place, name, choices) {
  return h("div.chips", { role: "group", "aria-label": name }, choices.map(([value, label]) =>
    h("a", {
      href: withQuery(place, { [name]: value }),
      "aria-current": (place.query.get(name) || "") === value && "true",
    }, label)));
}

/**
 * @param {Place} place
 * @param {string} name of the parameter
 * @param {string} label
 */
export function searchBox(place, name, label) {
  return h("input", {
    type: "search", placeholder: label, "aria-label": label, value: place.query.get(name) || "",
    autocapitalize: "none", spellcheck: "false", "data-key": name,
    oninput: (event) => location.replace(withQuery(place, { [name]: event.target.value })),
  });
}

/**
 * @param {Place} place
 * @param {{next: string | null}} page
 */
export function pager(place, page) {
  return (place.query.has("cursor") || page.next !== null) && h("nav.pager", { "aria-label": "Pages" },
    place.query.has("cursor") && h("a.button", { href: withQuery(place, {}), "data-key": "first" }, "First page"),
    page.next !== null && h("a.button", { href: withQuery(place, { cursor: page.next }) }, "Next page"));
}
