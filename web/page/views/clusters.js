import { get } from "../api.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { address, badge, card, empty, facts, heading, hostLink, jobLink, table, withCommas } from "../parts.js";

/** @param {{state: string}} thing */
function stateBadge({ state }) {
  return badge(state === "up" ? "good" : "plain", state);
}

/** @param {VirtualCluster} cluster */
function timeLeft(cluster) {
  return cluster.remaining_s !== null && duration(cluster.remaining_s);
}

/** @param {string} name */
async function oneCluster(name) {
  /** @type {VirtualCluster} */
  const cluster = await get(`clusters/${encodeURIComponent(name)}`);
  const { network, nodes = [] } = cluster;
  return [
    heading(cluster.name, stateBadge(cluster)),
    card("", facts([["Owner", cluster.owner], ["Job", jobLink(cluster.job)], ["Time left", timeLeft(cluster)],
      ["Comment", cluster.comment],
      ["Network", network && `${network.subnet} on ${network.transport.toUpperCase()} ${network.id}`]])),
    card("Nodes", nodes.length === 0
      ? empty(network ? "It has no nodes yet." : "Only its members and operators see its nodes.")
      : table(nodes, (node) => node.name, [
        ["Node", (node) => node.name], ["State", stateBadge], ["Address", (node) => node.address],
        ["Host", (node) => node.host !== "" && hostLink(node.host)], ["Image", (node) => node.image],
        ["Jobs", (node) => withCommas(node.jobs.map(jobLink))]])),
  ];
}

/** @param {Place} place */
export async function clustersView(place) {
  if (place.name !== "") return oneCluster(place.name);
  /** @type {Page<VirtualCluster>} */
  const { items } = await get("clusters");
  return [
    heading("Virtual clusters"),
    card("", items.length === 0
      ? empty("There are none. This makes two machines on a network of their own:",
        "sublet cluster create demo --image debian13 --nodes 2")
      : table(items, (cluster) => cluster.name, [
        ["Name", (cluster) => h("a", { href: address("clusters", cluster.name) }, cluster.name)],
        ["Owner", (cluster) => cluster.owner], ["State", stateBadge], ["Nodes", (cluster) => cluster.size],
        ["Time left", timeLeft], ["Job", (cluster) => jobLink(cluster.job)], ["Comment", (cluster) => cluster.comment]])),
  ];
}
