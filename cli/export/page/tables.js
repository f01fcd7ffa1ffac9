// @ts-check
// The reports, as tables that sort.

/** @typedef {{find: (name: string) => void, goTo: (time: number, length: number) => void}} Jumps */

/** @param {string} column @param {Row} row @param {Jumps} jumps */
function makeCell(column, row, jumps) {
  const value = row[column];
  if (value === null) return make("td", "faint", "–");
  if (typeof value === "string") {
    const text = column === "kernel" ? brief(value) : value;
    const findable = ["kernel", "range", "call"].includes(column) && !value.startsWith("(");
    const cell = make("td", "", findable ? makeLink(text, () => jumps.find(value)) : text);
    cell.title = value;
    return cell;
  }
  if (column === "at_ns")
    return make("td", "", makeLink(formatTime(value, 1e6), () => jumps.goTo(value, row.duration_ns ?? row.idle_ns ?? 1e6)));
  if (column.endsWith("_ns")) return make("td", "", formatDuration(value));
  if (column.endsWith("_bytes")) return make("td", "", formatSize(value));
  return make("td", "", ["pid", "tid", "stream"].includes(column) ? String(value) : formatCount(value));
}

/** @param {ReportTable} report @param {Jumps} jumps */
function showTable(report, jumps, sortedBy = "", descending = true) {
  const columns = Object.keys(report.rows[0]);
  const numeric = columns.map((column) => report.rows.some((row) => typeof row[column] === "number"));
  const rows = [...report.rows];
  if (sortedBy) {
    rows.sort(({ [sortedBy]: a }, { [sortedBy]: b }) =>
      a === null || b === null ? Number(a === null) - Number(b === null) : (Number(a > b) - Number(a < b)) * (descending ? -1 : 1));
  }
  const headings = columns.map((column, i) => {
    const heading = make("th", numeric[i] ? "number" : "", column.replace(/_(ns|bytes)$/, "").replaceAll("_", " "));
    if (column === sortedBy) heading.ariaSort = descending ? "descending" : "ascending";
    heading.onclick = () => showTable(report, jumps, column, column === sortedBy ? !descending : numeric[i]);
    return heading;
  });
  const body = rows.map((row) => make("tr", "", ...columns.map((column, i) => {
    const cell = makeCell(column, row, jumps);
    cell.classList.toggle("number", numeric[i]);
    return cell;
  })));
  byId("table").replaceChildren(make("table", "", make("thead", "", make("tr", "", ...headings)), make("tbody", "", ...body)));
  const cut = report.count > rows.length ? `These are the first ${formatCount(rows.length)} of ${formatCount(report.count)} rows. ` : "";
  byId("table-note").textContent = `${report.title}. ${cut}${report.note ?? ""}`;
}

/** @param {Jumps} jumps */
function setUpTables(jumps) {
  /** @type {ReportTable[]} */
  const reports = data.reports.filter((/** @type {ReportTable} */ report) => report.name !== "advice" && report.count);
  const tabs = reports.map((report) => {
    const tab = make("button", "", report.name.replaceAll("-", " "));
    tab.role = "tab";
    tab.onclick = () => {
      for (const other of tabs) other.ariaSelected = String(other === tab);
      showTable(report, jumps);
    };
    return tab;
  });
  byId("tabs").append(...tabs);
  tabs[Math.max(reports.indexOf(reportNamed("kernels")), 0)]?.click();
}
