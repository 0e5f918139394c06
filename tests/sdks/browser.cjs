// Gives sets of files to the verifier's page in headless Chromium, and prints what it shows for each.
//
//     node browser.cjs PAGE '[["bundle.zip", "log.key"], ...]'

const { execFileSync } = require("node:child_process");
const process = require("node:process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

async function main([page, sets]) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const tab = await browser.newPage({ offline: true });
  tab.setDefaultTimeout(120_000);
  for (const files of JSON.parse(sets)) {
    await tab.goto(pathToFileURL(page).href);
    await tab.setInputFiles("#chooser", files);
    const result = await tab.waitForSelector('#result[data-verdict]:not([data-verdict="waiting"])');
    const shown = {
      verdict: await result.getAttribute("data-verdict"),
      text: await result.innerText(),
      json: JSON.parse((await tab.textContent("#json")) || "null"),
    };
    process.stdout.write(`${JSON.stringify(shown)}\n`);
  }
  await browser.close();
}

main(process.argv.slice(2));
