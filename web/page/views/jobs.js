import { jobActions } from "../actions.js";
import { get, remembering } from "../api.js";
import { h } from "../dom.js";
import { counted, duration, moment, number, shortId, size } from "../format.js";
import {
  badge, card, chips, empty, facts, heading, jobLink, pager, searchBox, stateNames, table,
} from "../parts.js";

const jobsInAPage = 50;
const unfinished = "QHWRSE";

/** @type {Record<string, string>} */
const tones = { R: "good", S: "stopped", H: "closed" };

/** @param {Job} job */
function stateBadge(job) {
  return badge(tones[job.state] || "plain", stateNames[job.state]);
}

/** @param {Job} job */
function wants(job) {
  return [job.nodes > 1 && counted(job.nodes, "node"), counted(job.cpus, "CPU"),
    job.memory_bytes !== null && size(job.memory_bytes)].filter(Boolean).join(" · ");
}

/** @param {Job} job */
function time(job) {
  return [job.time_used_s, job.time_limit_s]
    .flatMap((seconds) => (seconds === null ? [] : [duration(seconds)])).join(" of ");
}

/** @param {Job} job */
function whereOrWhy(job) {
  if (job.comment !== null) return job.comment.replace(/^Not Running: /, "");
  const nodes = (job.exec_host || "").split("+").map((node) => node.split("/")[0]);
  return nodes.length > 3 ? `${nodes[0]} and ${nodes.length - 1} more` : nodes.join(", ");
}

/** @param {Why} why */
function explanation(why) {
  const nodes = why.parts.map((part) => h("div", {}, `${number(part.suitable_nodes)} of ${number(part.nodes)} would do`,
    part.requirements.filter((each) => each.rules_out > 0).map((each) =>
      h("div.note", {}, `${number(each.rules_out)} ruled out by: ${each.requirement}`))));
  return facts([["Reason", why.comment.replace(/^Not Running: /, "")], ["Can ever run", why.can_run ? "Yes" : "No"],
    ["Nodes", nodes.length > 0 && nodes], ["Ahead of it", why.jobs_ahead > 0 && counted(why.jobs_ahead, "job")],
    ["Score", why.score], ["Reserved", why.reserved_nodes.join(", ")],
    ["Expected start", why.expected_start !== null && moment(1000 * why.expected_start)],
    ["To start sooner", why.advice !== null &&
      `${why.advice.change}: it would start at ${moment(1000 * why.advice.expected_start)}`]]);
}

// A forecast costs the server up to two seconds, so it is not asked for at each change.
const recentWhy = remembering(8000);

/**
 * @param {Job} job
 * @returns {Promise<Why>}
 */
function whyOf(job) {
  return recentWhy(`${job.id} ${job.state}`, () => get(`jobs/${encodeURIComponent(job.id)}/why`));
}

/** @param {Place} place */
async function oneJob(place) {
  /** @type {Job} */
  const job = await get(`jobs/${encodeURIComponent(place.name)}`);
  const waits = "QHW".includes(job.state);
  return [
    heading(`${shortId(job.id)} · ${job.name}`, stateBadge(job), jobActions(job, place.me)),
    card("", facts([["User", job.user], ["Queue", job.queue], ["Asks for", wants(job)], ["Time", time(job)],
      ["Nodes", job.exec_host], ["Comment", !waits && job.comment], ["Exit status", job.attributes.exit_status]])),
    waits && card("Why it waits", explanation(await whyOf(job))),
    card("Attributes", h("div.attributes", {}, facts(Object.entries(job.attributes).map(([name, value]) =>
      [name, typeof value === "number" ? moment(1000 * value) : value])))),
  ];
}

/** @param {Place} place */
export async function jobsView(place) {
  if (place.name !== "") return oneJob(place);
  const [state, user, cursor] = ["state", "user", "cursor"].map((name) => place.query.get(name));
  /** @type {Page<Job>} */
  const page = await get("jobs", { state: state || unfinished, user, cursor, limit: jobsInAPage });
  const none = state || user ? empty("No job matches.") : empty("No job runs or waits.", "echo 'sleep 60' | qsub");
  return [
    heading("Jobs"),
    h("div.filters", { "data-key": "filters" },
      chips(place, "state", [["", "Unfinished"], ["RE", "Running"], ["S", "Stopped"], ["QW", "Queued"], ["H", "Held"],
        ["C", "Just finished"]]),
      chips(place, "user", [["", "Everybody's"], [place.me.name, "Mine"]]), searchBox(place, "user", "User")),
    card("", page.items.length === 0 ? none : table(page.items, (job) => job.id, [
      ["Job", (job) => jobLink(job.id), "tight"], ["Name", (job) => job.name, "name"], ["User", (job) => job.user, "tight"],
      ["Queue", (job) => job.queue, "tight"], ["State", stateBadge, "tight"], ["Asks for", wants, "tight"],
      ["Time", time, "tight"], ["Where, or why not", whereOrWhy, "wide"],
      ["Actions", (job) => jobActions(job, place.me), "actions"]])),
    pager(place, page),
  ];
}
