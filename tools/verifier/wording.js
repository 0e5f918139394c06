// A verdict in words: what was checked, what was not, and what an auditor should not overlook.

/** @import { BundleVerdict } from "./verify.js" */

/** @typedef {["Checked" | "Not checked" | "Note", string]} Line */

/** The runs that one line names. The verdict's JSON has them all. */
const MOST_NAMED = 10;

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(time: string) => string} */
const inUtc = (time) => time.replace("T", " ").replace("Z", " UTC");

/** @type {(what: string, runs: string[]) => Line[]} */
function someOf(what, runs) {
  const named = `${runs.length > MOST_NAMED ? ", among them" : ":"} ${runs.slice(0, MOST_NAMED).join(", ")}`;
  return runs.length === 0 ? [] : [["Note", `${what}, ${counted(runs.length, "run")}${named}.`]];
}

/** @type {(isPinned: boolean) => Line} */
export const keyLine = (isPinned) =>
  isPinned
    ? ["Checked", "It was signed by the log's key that you gave."]
    : ["Not checked", "Who signed it. Add the log's public key, which its operator can give you."];

/** @type {(verdict: BundleVerdict) => Line[]} */
function historyLines({ anchored_to: saved, witnessed_by: witnesses, witnessed_at: cosigned, ...stamp }) {
  /** @type {Line[]} */
  const lines = [];
  if (saved) lines.push(["Checked", `It extends your saved checkpoint of ${counted(saved, "record")}.`]);
  if (cosigned) {
    lines.push(["Checked", `${witnesses.join(" and ")} cosigned its checkpoint at ${inUtc(cosigned)}, so what the log had shown before was not rewritten or rolled back.`]);
  } else if (!saved) {
    lines.push(["Not checked", "A rollback, or a rewrite by the key's holder. Add a witness's public key."]);
  }
  if (stamp.timestamped_at) {
    lines.push(["Checked", `All of it existed by ${inUtc(stamp.timestamped_at)}, by the timestamp of ${stamp.timestamped_by}.`]);
  } else if (!cosigned) {
    lines.push(["Not checked", "When it was written. Add a witness's key, or the timestamping authority's certificate."]);
  }
  return lines;
}

/** @type {(population: BundleVerdict["population"]) => Line[]} */
function populationLines({ since, until, as_of: made, omitted, proof }) {
  const from = since ? `from ${inUtc(since)} on` : "";
  const period = [from, until && `before ${inUtc(until)}`].filter(Boolean).join(" and ") || "at any time";
  if (omitted === null) return [["Not checked", "Whether runs are left out. This bundle does not say."]];
  if (!proof) {
    return [["Note", `A query chose its runs. Of those ${period}, it leaves out ${counted(omitted, "run")}, by its signer's count.`]];
  }
  const chained = [from, `before ${inUtc(proof.chained_before ?? made)}`].filter(Boolean).join(" and ");
  /** @type {Line[]} */
  const lines = [
    proof.borders_attested === false
      ? ["Note", `Runs ${period} may be left out: its proof begins or ends where no outsider of those given dates the log.`]
      : ["Checked", `No run is left out that happened ${period}, and was chained ${chained}.`],
  ];
  if (until && made < until) lines.push(["Note", `It was made at ${inUtc(made)}, before its period ended, and has no later run.`]);
  if (proof.erased) lines.push(["Note", `Erased: ${proof.erased} of the spans and logs that were chained in the period. Runs that were erased with their ids are in no count.`]);
  if (proof.loose_logs) lines.push(["Note", `In no run, and left out: ${counted(proof.loose_logs, "log")}.`]);
  return [
    ...lines,
    ...someOf("Of the period, and chained outside it", proof.chained_outside),
    ...someOf("Chained in the period, and left out as of another", proof.happened_outside.map(({ record }) => `#${record}`)),
  ];
}

/** @type {(verdict: BundleVerdict) => Line[]} */
export const bundleLines = (verdict) => [
  ["Checked", `Every file and proof, and that no record of its ${counted(verdict.runs, "run")} is missing or changed (${counted(verdict.withheld_fields, "field")} withheld).`],
  keyLine(verdict.key_pinned),
  ...historyLines(verdict),
  ...populationLines(verdict.population),
  ...someOf("Chained, or first signed by an outsider, over a day after they happened", verdict.late.map((run) => run.correlation_id)),
  ["Not checked", "The report against the records. Its signer vouches for it."],
];
