// Prints the text that the page shows. Usage: node text.mjs URL

import { open } from "./browser.mjs";

const { browser, page, problems } = await open(process.argv[2]);
await page.locator("#functions tbody tr").last().click();
console.log(await page.locator("main").innerText());
if (problems.length > 0) throw new Error(problems.join("\n"));
await browser.close();
