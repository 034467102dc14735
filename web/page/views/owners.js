import { get, remembering } from "../api.js";
import { h } from "../dom.js";
import { counted, delay, number } from "../format.js";
import { badge, card, cpuBar, empty, figure, heading } from "../parts.js";
import { speedOf, timeline } from "./reclaims.js";

// The server reads a month of its accounting log for this.
const recentUsage = remembering(30000);

/** @returns {Promise<OwnersUsage[]>} */
async function usageByOwner() {
  return (await recentUsage("all", () => get("usage", { by: "owner" }))).rows;
}

/** @param {number} hours */
function cpuTime(hours) {
  return hours > 0 && hours < 1 ? [number(60 * hours), h("small", {}, " CPU-minutes")]
    : [number(hours), h("small", {}, " CPU-hours")];
}

/**
 * @param {string} name
 * @param {Totals} totals
 * @param {OwnersUsage | undefined} usage
 * @param {Reclaim[]} reclaims
 * @param {boolean} isMine
 */
function ownerCard(name, totals, usage, reclaims, isMine) {
  const speed = speedOf(reclaims);
  const query = new URLSearchParams({ owner: name });
  return card([name, isMine && badge("owner", "yours"),
    h("a", { href: `#/hosts?${query}` }, counted(totals.hosts.total, "host"))],
  h("div.figures.flat", {},
    figure("Lent now", [number(totals.cpus.guests), h("small", {}, ` of ${counted(totals.cpus.total, "CPU")}`)],
      cpuBar(totals.cpus)),
    usage && figure("Lent in 30 days", cpuTime(usage.lent_cpu_hours),
      h("p.note", {}, `Its members have used ${number(usage.own_cpu_hours)} CPU-hours here, and borrowed ` +
        `${number(usage.borrowed_cpu_hours)}.`)),
    figure("Came back in", [delay(speed.median), speed.count > 0 && h("small", {}, " median")],
      h("p.note", {}, speed.count === 0 ? "Its jobs have displaced no guest lately."
        : [`At worst ${delay(speed.worst)}, in `,
          h("a", { href: `#/reclaims?${query}` }, counted(speed.count, "reclaim")), "."]))),
  isMine && reclaims.length > 0 && timeline(reclaims));
}

/** @param {Place} place */
export async function ownersView(place) {
  /** @type {[Overview, Page<Reclaim>, OwnersUsage[]]} */
  const [{ owners }, reclaims, usage] =
    await Promise.all([get("overview"), get("reclaims", { limit: 1000 }), usageByOwner()]);
  const isMine = (/** @type {string} */ name) => place.me.owner_of.includes(name);
  const names = Object.keys(owners).sort((a, b) => Number(isMine(b)) - Number(isMine(a)));
  return [
    heading("Owners"),
    names.length === 0 && card("", empty("No host has an owner. A manager gives hosts to a group with:",
      "sublet owner add GROUP HOSTS")),
    names.map((name) => ownerCard(name, owners[name], usage.find((row) => row.name === name),
      reclaims.items.filter((each) => each.owner === name), isMine(name))),
  ];
}
