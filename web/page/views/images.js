import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, number, sentence } from "../format.js";
import { badge, card, empty, heading, table } from "../parts.js";

/**
 * Its share of the bootable hosts, over the band that its ratio allows.
 * @param {SystemImage} image
 */
function gauge(image) {
  const percent = (/** @type {number} */ hosts) => Math.min(100 * hosts / image.bootable_hosts, 100);
  if (image.bootable_hosts === 0) return null;
  const band = `left: ${percent(image.least_hosts)}%; right: ${100 - percent(image.most_hosts)}%`;
  return [h("div.gauge", { "aria-hidden": "true" }, h("i.band", { style: band }),
    h("i.level", { style: `width: ${percent(image.hosts.length)}%` })),
  h("span.note", {}, `${Math.round(percent(image.hosts.length))}% · ${counted(image.hosts.length, "host")}`,
    image.booting_hosts > 0 && `, ${image.booting_hosts} booting`)];
}

/** @param {SystemImage} image */
function target(image) {
  const bounds = [image.at_least !== null && `at least ${image.at_least}`,
    image.at_most !== null && `at most ${image.at_most}`];
  return bounds.filter(Boolean).join(", ") || "any";
}

/** @param {SystemImage} image */
function verdict(image) {
  if (image.trouble !== null) return [badge("down", image.state), h("div.note", {}, sentence(`it ${image.trouble}`))];
  if (image.hosts.length < image.least_hosts) return badge("closed", "too few");
  return image.hosts.length > image.most_hosts ? badge("closed", "too many") : badge("good", "in ratio");
}

export async function imagesView() {
  /** @type {Page<SystemImage>} */
  const { items } = await get("images");
  return [
    heading("Images", items.length > 0 && h("span.note", {}, `on ${counted(items[0].bootable_hosts, "bootable host")}`)),
    card("", items.length === 0
      ? empty("There are no images, so jobs run on the hosts' own system. To add one:", "sublet image build debian:13")
      : table(items, (image) => `${image.name} ${image.state}`, [
        ["Image", (image) => [image.name, h("div.note", {}, image.system)]], ["Share of the hosts", gauge, "wide"],
        ["Ratio", target], ["State", verdict], ["Running", (image) => number(image.running_jobs), "number"],
        ["Waiting", (image) => number(image.waiting_jobs), "number"]])),
  ];
}
