// Opens a page in the Chromium on PATH, and takes note of all that goes wrong in it.

import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** @param {string} url @param {import("playwright-core").BrowserContextOptions} [options] */
export async function open(url, options = {}) {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  /** @type {string[]} */
  const problems = [];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => {
    const [asked, own] = [new URL(request.url()), new URL(url)];
    if (asked.origin !== own.origin || asked.protocol !== own.protocol) problems.push(`request for ${asked}`);
  });
  const began = performance.now();
  await page.goto(url);
  return { browser, page, problems, began };
}
