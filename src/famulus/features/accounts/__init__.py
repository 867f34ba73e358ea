"""The owner's accounts at mail, calendar and contact servers. Only Famulus itself ever holds their passwords."""
