// Logs in at oidc-provider with Chromium, as a user would, and saves the text of the last page.
import { renameSync, writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [executablePath, pageFile, address] = process.argv.slice(2);
const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath, args });
try {
  const page = await browser.newPage();
  await page.goto(address);
  await page.fill("[name=login]", "ada");
  await page.fill("[name=password]", "any");
  await page.click("button:text('Sign-in')");
  await page.click("button:text('Continue')");
  await page.waitForURL("**/callback?*");
  writeFileSync(`${pageFile}.new`, await page.innerText("body"));
  renameSync(`${pageFile}.new`, pageFile);
} finally {
  await browser.close();
}
