import { get } from "../api.js";
import { h } from "../dom.js";
import { number, sentence, size } from "../format.js";
import { badge, card, empty, figure, gpuBar, heading, hostLink, jobLink, pager, table } from "../parts.js";

const hostsInAPage = 24;

/** @param {{host: Host, gpu: Gpu}} row */
function stateOf({ host, gpu }) {
  if (!host.connected) return badge("down", "host down");
  if (gpu.trouble !== null) return [badge("down", "out of service"), h("div.note", {}, sentence(gpu.trouble))];
  if (gpu.job === null) return badge("plain", "free");
  const slot = host.slots.find((each) => each.jobs.some((job) => job.id === gpu.job));
  if (slot === undefined || slot.priority === "normal") return badge("jobs", "in use");
  return slot.priority === "high" ? badge("owner", "owner") : badge("guests", "guest");
}

/** @param {Host[]} hosts */
export function gpuTable(hosts) {
  const rows = hosts.flatMap((host) => host.gpus.map((gpu) => ({ host, gpu })));
  return table(rows, ({ host, gpu }) => `${host.name} ${gpu.index}`, [
    ["Host", ({ host }) => hostLink(host.name)], ["GPU", ({ gpu }) => gpu.index], ["Model", ({ gpu }) => gpu.model],
    ["Memory", ({ gpu }) => gpu.memory_bytes > 0 && size(gpu.memory_bytes)], ["State", stateOf],
    ["Job", ({ gpu }) => gpu.job !== null && jobLink(gpu.job)]]);
}

/** @param {Place} place */
export async function gpusView(place) {
  /** @type {[Overview, Page<Host>]} */
  const [{ gpus }, page] = await Promise.all([get("overview"),
    get("hosts", { gpus: "true", limit: hostsInAPage, cursor: place.query.get("cursor") })]);
  if (gpus.total === 0)
    return [heading("GPUs"), card("", empty("No host reports a GPU. To see why not, run this on one:", "sublet doctor"))];
  return [
    heading("GPUs"),
    h("div.figures", {}, figure("In use", [number(gpus.busy), h("small", {}, ` of ${number(gpus.total)}`)], gpuBar(gpus))),
    card("", gpuTable(page.items)),
    pager(place, page),
  ];
}
