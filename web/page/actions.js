// What a user can change. The buttons are only a guess at their rights: the server decides.
import { send } from "./api.js";
import { byId, h, show } from "./dom.js";
import { sentence, shortId } from "./format.js";

const toastMs = 6000;
let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} isFailure
 */
function toast(text, isFailure) {
  const close = h("button", { type: "button", onclick: () => show(byId("toast")) }, "Close");
  show(byId("toast"), h(isFailure ? "p.failure" : "p", {}, text, isFailure && close));
  clearTimeout(toastTimer);
  if (!isFailure) toastTimer = setTimeout(() => show(byId("toast")), toastMs);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {string} done
 * @param {object} body
 */
async function act(method, path, done, body = {}) {
  try {
    const { warnings } = await send(method, path, body);
    toast(warnings.length > 0 ? warnings.map(sentence).join(" ") : done, false);
  } catch (error) {
    toast(sentence(/** @type {Error} */ (error).message), true);
  }
  dispatchEvent(new Event("change-made"));
}

/**
 * @param {string} question
 * @param {string} verb
 * @param {import("./dom.js").Children} body
 * @param {(form: FormData) => void} then
 */
function confirm(question, verb, body, then) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    dialog.close();
    then(new FormData(/** @type {HTMLFormElement} */ (event.target)));
  };
  dialog.replaceChildren(h("form", { onsubmit }, h("h2", { id: "question" }, question), body,
    h("div.buttons", {}, h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.primary", { type: "submit" }, verb))));
  dialog.showModal();
}

/**
 * @param {string} verb
 * @param {string} subject
 * @param {() => unknown} onclick
 */
function button(verb, subject, onclick) {
  return h("button", { type: "button", "aria-label": `${verb} ${subject}`, onclick }, verb);
}

/**
 * @param {Job} job
 * @param {Me} me
 */
export function jobActions(job, me) {
  if (me.read_only || (job.user !== me.name && !me.operator) || "CE".includes(job.state)) return null;
  const path = `jobs/${encodeURIComponent(job.id)}`;
  const name = `job ${shortId(job.id)}`;
  const fate = "RS".includes(job.state) ? "is ended, and its work so far is lost" : "will never run";
  const remove = () => confirm(`Delete ${name}?`, "Delete",
    h("p", {}, `“${job.name}” of ${job.user} ${fate}.`),
    () => act("DELETE", path, `Deleted ${name}.`));
  return h("div.buttons", {},
    "QW".includes(job.state) && button("Hold", name, () => act("POST", `${path}/hold`, `Held ${name}.`)),
    job.state === "H" && button("Release", name, () => act("POST", `${path}/release`, `Released ${name}.`)),
    h("span", {}, button("Delete", name, remove)));
}

/**
 * @param {Host} host
 * @param {Me} me
 */
export function hostActions(host, me) {
  if (me.read_only) return null;
  const path = `hosts/${encodeURIComponent(host.name)}`;
  const isDrained = host.conditions.some((condition) => condition.startsWith("drain"));
  const isOwner = host.owner !== null && me.owner_of.includes(host.owner) && host.connected;
  const isClaimed = host.reclaims.some((claim) => claim.user === me.name && !claim.by_login);
  const drain = () => confirm(`Drain ${host.name}?`, "Drain",
    [h("p", {}, "Its jobs carry on, and no new ones start there."),
      h("label", {}, "Reason", h("input", { name: "note", autocomplete: "off" }))],
    (form) => act("POST", `${path}/drain`, `Drained ${host.name}.`, { note: form.get("note") }));
  const reclaim = () => confirm(`Take ${host.name} back?`, "Reclaim",
    h("p", {}, "Its guests make way at once, and until you lend it again."),
    () => act("POST", `${path}/reclaim`, `Reclaimed ${host.name}.`));
  return h("div.buttons", {},
    isOwner && h("span", {}, isClaimed
      ? button("Lend again", host.name, () => act("POST", `${path}/release`, `Lent ${host.name} again.`))
      : button("Reclaim", host.name, reclaim)),
    me.operator && (isDrained
      ? button("Resume", host.name, () => act("POST", `${path}/resume`, `Resumed ${host.name}.`))
      : button("Drain", host.name, drain)));
}
