import { hostActions } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, sentence, size } from "../format.js";
import {
  badge, card, chips, empty, facts, heading, holderNames, hostLink, jobLink, pager, searchBox, table, withCommas,
  withQuery,
} from "../parts.js";
import { gpuTable } from "./gpus.js";
import { reclaimTable } from "./reclaims.js";

const hostsInAPage = 48;
const mostJobsNamed = 4;

/** @type {Record<string, string>} */
const slotTones = {
  "running-priority": "owner", "running-preemptible": "guests", running: "jobs", "running-cluster": "jobs",
  preempted: "stopped", frozen: "stopped", booting: "closed", down: "down",
};

/** @type {Record<string, string>} */
const slotWords = {
  "running-priority": "running", "running-preemptible": "running", "running-cluster": "virtual cluster",
  "occupied-would-preempt": "can take over", occupied: "waits its turn", "down-bootable": "off",
};

/** @param {Slot} slot */
function slotState(slot) {
  return h("span.state", { title: slot.state }, h(`i.${slotTones[slot.state] || "idle"}`),
    slotWords[slot.state] || slot.state);
}

/**
 * @param {Slot} slot
 * @param {number} most
 */
function slotJobs(slot, most) {
  const jobs = slot.jobs.slice(0, most).map((job) => [jobLink(job.id), job.user !== "" && ` ${job.user}`]);
  return [withCommas(jobs), slot.jobs.length > most && ` and ${slot.jobs.length - most} more`];
}

/** @param {Host} host */
function badges(host) {
  return [badge(host.holder, holderNames[host.holder]),
    ...host.conditions.filter((each) => each !== "down").map((each) => badge("plain", each))];
}

/** @param {Host} host */
function hardware(host) {
  const gpus = host.gpus.length > 0 ? ` · ${counted(host.gpus.length, "GPU")}` : "";
  return `${counted(host.cpus, "CPU")} · ${size(host.memory_bytes)}${gpus}`;
}

/**
 * @param {Host[]} hosts
 * @param {Me} me
 */
export function hostCards(hosts, me) {
  return h("div.hosts", {}, hosts.map((host) => h(`article.host.${host.holder}`, { "data-key": host.name },
    h("div.heading", {}, h("h3", {}, hostLink(host.name)), badges(host)),
    h("p.note", {}, hardware(host)),
    h("ul.slots", {}, host.slots.map((slot) => h("li", { "data-key": slot.name },
      h("span.name", {}, slot.name, slot.image !== null && h("small", {}, ` ${slot.image}`)), slotState(slot),
      slot.jobs.length > 0 && h("span.tenants", {}, slotJobs(slot, mostJobsNamed))))),
    host.note !== null && h("p.note", { "data-key": "note" }, sentence(host.note)),
    hostActions(host, me))));
}

/** @param {Place} place */
async function oneHost(place) {
  /** @type {[Host, Page<Reclaim>]} */
  const [host, reclaims] = await Promise.all([
    get(`hosts/${encodeURIComponent(place.name)}`), get("reclaims", { host: place.name, limit: 10 })]);
  const claims = host.reclaims.map((claim) => `${claim.user}${claim.by_login ? ", who is logged in" : ""}`);
  return [
    heading(host.name, badges(host), hostActions(host, place.me)),
    host.illness !== null && h("p.alert", {}, `Its health check fails: ${host.illness}`),
    card("", facts([["Hardware", hardware(host)], ["Owner", host.owner], ["Reclaimed by", claims.join("; ")],
      ["Note", host.note], ["Sharing", host.sharing === "whole" ? "One slot at a time" : "Slots side by side"],
      ["Address", host.address], ["Version", host.version], ["Cannot enforce", host.warnings.map(sentence).join(" ")]])),
    card("Slots", table(host.slots, (slot) => slot.name, [
      ["Slot", (slot) => slot.name], ["State", slotState], ["Priority", (slot) => slot.priority],
      ["Driver", (slot) => slot.driver], ["Queue", (slot) => slot.queue], ["Image", (slot) => slot.image],
      ["Properties", (slot) => slot.properties.join(", ")], ["Jobs", (slot) => slotJobs(slot, Infinity)],
      ["Note", (slot) => slot.note]])),
    host.gpus.length > 0 && card("GPUs", gpuTable([host])),
    host.owner !== null && card("Latest reclaims", reclaimTable(reclaims.items)),
  ];
}

/** @param {Place} place */
export async function hostsView(place) {
  if (place.name !== "") return oneHost(place);
  const [search, holder, owner, cursor] = ["search", "holder", "owner", "cursor"].map((name) => place.query.get(name));
  /** @type {Page<Host>} */
  const page = await get("hosts", { search, holder, owner, cursor, limit: hostsInAPage });
  return [
    heading("Hosts", h("span.note", {}, counted(page.total, "host"),
      owner !== null && [` of ${owner} · `, h("a", { href: withQuery(place, { owner: "" }) }, "show all")])),
    h("div.filters", { "data-key": "filters" }, chips(place, "holder", [["", "All"], ...Object.entries(holderNames)]),
      searchBox(place, "search", "Find a host")),
    page.items.length > 0 ? hostCards(page.items, place.me) : card("", search || holder || owner
      ? empty("No host matches.")
      : empty("No host has joined. This prints the line to run on one:", "sublet server token")),
    pager(place, page),
  ];
}
