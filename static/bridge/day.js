// Arrow keys for the day grid, where the Tab key alone would pass through every hour of every room.
"use strict";
document.querySelector(".across tbody")?.addEventListener("keydown", (event) => {
  const link = event.target.closest("a");
  if (!link || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const row = link.closest("tr");
  const links = [...row.querySelectorAll("a")];
  const column = (each) => each.closest("td, th").cellIndex;
  // What covers an hour began in it or before it.
  const across = (other) => [...(other?.querySelectorAll("a") ?? [])].findLast((each) => column(each) <= column(link));
  const moves = {
    ArrowLeft: () => links[links.indexOf(link) - 1],
    ArrowRight: () => links[links.indexOf(link) + 1],
    ArrowUp: () => across(row.previousElementSibling),
    ArrowDown: () => across(row.nextElementSibling),
    Home: () => links[0],
    End: () => links.at(-1),
  };
  if (event.key in moves) {
    event.preventDefault();
    moves[event.key]()?.focus();
  }
});
