package tilepass;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Locale;

/** The table of chips, which is tilepass's own chips.csv. */
final class Chips {
  private Chips() {}

  /** Which of the chips that were {@code built} for has a binary for this one, or else null. */
  static String binaryFor(String reported, Collection<String> built) throws IOException {
    // A P stands for no modem, and the letters after a hyphen for a speed grade.
    String part = reported.trim().toLowerCase(Locale.ROOT).replaceFirst("-.*", "");
    List<String> spellings = Arrays.asList(part, part.replaceFirst("p$", ""));
    List<String> candidates = new ArrayList<>(spellings);
    InputStreamReader table =
        new InputStreamReader(
            Chips.class.getResourceAsStream("/tilepass/chips.csv"), StandardCharsets.UTF_8);
    try (BufferedReader lines = new BufferedReader(table)) {
      List<String> columns = Arrays.asList(lines.readLine().split(","));
      for (String line; (line = lines.readLine()) != null; ) {
        String[] row = line.split(",", -1);
        String name = row[columns.indexOf("name")], alias = row[columns.indexOf("alias")];
        if (spellings.contains(name) || (!alias.isEmpty() && spellings.contains(alias))) {
          candidates.addAll(Arrays.asList(name, row[columns.indexOf("twin")]));
        }
      }
    }
    return candidates.stream().filter(built::contains).findFirst().orElse(null);
  }
}
