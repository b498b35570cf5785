/** Chooses which part of the daemon's store is shown. */
export function Past() {
  const asked = new URLSearchParams(location.search);
  const choose = (name: string, text: string) => {
    asked.set(name, text.trim());
    // Threads and times are counted from the start of what is shown.
    location.assign(`?${asked}`);
  };
  const field = (name: string, label: string, usual: string) => (
    <label>
      {label}{" "}
      <input
        size={14}
        defaultValue={asked.get(name) ?? ""}
        placeholder={usual}
        title="Before now, as -2h, or a time, as 2026-05-01T14:30"
        onKeyDown={(event) => event.key === "Enter" && choose(name, event.currentTarget.value)}
      />
    </label>
  );
  return (
    <>
      {field("from", "Since", "-15m")}
      {field("to", "Until", "now")}
    </>
  );
}
