// Reloads a pending booking's page once it has something new to say. To reload on a timer would keep
// taking the focus from someone who is using the page.
"use strict";
const { address, seen, seconds } = document.currentScript.dataset;
async function check() {
  try {
    const reply = await fetch(address, { cache: "no-store" });
    if (reply.status < 500 && (await reply.text()) !== seen) return location.reload();
  } catch {
    // The site is out of reach for now, and the page still says what was last known.
  }
  setTimeout(check, seconds * 1000);
}
setTimeout(check, seconds * 1000);
