import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { embedded, live, type Profile } from "./data";
import { Past } from "./Past";
import { Report } from "./Report";

const REFRESH_MILLISECONDS = 2000;

function Live() {
  const [profile, setProfile] = useState<Profile | null>(null);
  const [isPaused, setPaused] = useState(false);
  const [problem, setProblem] = useState("");

  useEffect(() => {
    let [timer, isWanted] = [0, !isPaused];
    const refresh = async () => {
      const began = performance.now();
      try {
        const latest = await live();
        if (!isWanted) return;
        setProfile(latest);
        setProblem("");
        // A large profile is asked for less often.
        timer = window.setTimeout(refresh, Math.max(REFRESH_MILLISECONDS, 10 * (performance.now() - began)));
      } catch (error) {
        setProblem(`profd gives no data (${error instanceof Error ? error.message : error}).`);
        setPaused(true);
      }
    };
    if (isWanted) void refresh();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [isPaused]);

  if (!profile) return <main>{problem || "Waiting for profd…"}</main>;
  return (
    <Report profile={profile}>
      {profile.stored && <Past />}
      <span class="muted">{problem || (isPaused ? "paused" : "live")}</span>
      <button type="button" onClick={() => setPaused(!isPaused)}>
        {isPaused ? "Resume" : "Pause"}
      </button>
    </Report>
  );
}

void embedded().then((profile) => render(profile ? <Report profile={profile} /> : <Live />, document.body));
