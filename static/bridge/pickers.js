// Makes each picker search as one types. The fields are in apps/core/admin/pickers.py.
"use strict";
django.jQuery(($) => {
  $("select[data-search]").each((_, select) => {
    const picker = $(select).select2({
      theme: "admin-autocomplete",
      width: "100%",
      placeholder: "Type to search",
      allowClear: !select.multiple && !select.required,
      ajax: { url: select.dataset.search, delay: 150, data: ({ term, page }) => ({ term, page }) },
      language: { errorLoading: () => "The search failed. Reload the page, and sign in again if asked." },
    }).data("select2");
    const label = select.labels[0]?.textContent.trim();
    const box = () => picker.dropdown.$search ?? picker.selection.$search;

    // Select2 keeps the last answer on show while it asks, so a quick Enter would choose from that.
    picker.on("query", () => picker.$results.children(":not(.loading-results)").remove());
    picker.on("open", () => box()[0].focus());
    box().attr("aria-description", label);
    picker.$selection.attr("aria-description", label);
  });
});
